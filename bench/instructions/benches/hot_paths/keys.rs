//! GCRA, on each kind of key.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ratecore::{Override, Rate};

use crate::workload::{AMPLE, KEYS, Workload, gcra, ids, limiter};

/// Nothing that is spent comes back during a run.
const SCARCE: Rate = Rate::per_hour(1);

pub fn u64_admitted() -> Workload {
    Workload::admitting(gcra(AMPLE), ids())
}

pub fn u64_denied() -> Workload {
    let limiter = limiter(gcra(SCARCE));
    Workload::for_each(ids(), move |id| !limiter.check(id).is_allowed())
}

pub fn string(len: usize) -> Workload {
    Workload::admitting(gcra(AMPLE), ids().map(|id| format!("{id:x>len$}")))
}

/// Half of each family.
pub fn ip_address() -> Workload {
    let address = |id: u64| match id % 2 {
        0 => IpAddr::V4(Ipv4Addr::from_bits(0x0a00_0000 | id as u32)),
        _ => IpAddr::V6(Ipv6Addr::new(0x2001, 0xdb8, 0, id as u16, 0, 0, 0, 1)),
    };
    Workload::admitting(gcra(AMPLE), ids().map(address))
}

pub fn tuple() -> Workload {
    Workload::admitting(gcra(AMPLE), ids().map(|id| (format!("tenant-{}", id % 10), id)))
}

pub fn overridden() -> Workload {
    let limiter = limiter(gcra(SCARCE));
    for id in ids() {
        limiter.set_override(&id, Override::Quota(gcra(AMPLE)), None).unwrap();
    }
    Workload::for_each(ids(), move |id| limiter.check(id).is_allowed())
}

/// The run doubles the table, so each key bears its share of the growth.
pub fn unknown() -> Workload {
    let (limiter, mut ids) = (limiter(gcra(SCARCE)), 0_u64..);
    Workload::new(move || {
        ids.by_ref().take(KEYS).filter(|id| limiter.check(id).is_allowed()).count()
    })
}

//! What each row asks, of which limits, on which servers.

use std::fmt::Write;
use std::time::Duration;

use fastrand::Rng;

const SPREAD_KEYS: u64 = 10_000;

/// What the delay of a distant server adds to each round trip.
pub(super) const DELAY: Duration = Duration::from_millis(5);

pub(super) const ROWS: [Row; 19] = [
    Row::HOT,
    Row::DENIED,
    Row::SPREAD,
    Row::NEW,
    Row::THREE,
    Row { name: "spread/log", limits: Limits::Log, ..Row::SPREAD },
    Row { name: "spread/cluster", topology: Topology::Cluster, ..Row::SPREAD },
    Row { name: "hot/cluster", topology: Topology::Cluster, ..Row::HOT },
    Row { name: "hot/1-instance", instances: 1, ..Row::HOT },
    Row { name: "spread/1-instance", instances: 1, ..Row::SPREAD },
    Row { name: "hot/16-instances", instances: 16, ..Row::HOT },
    Row { name: "denied/16-instances", instances: 16, ..Row::DENIED },
    Row { name: "spread/16-instances", instances: 16, ..Row::SPREAD },
    Row { name: "three-limits/16-instances", instances: 16, ..Row::THREE },
    Row { name: "hot/distant", topology: Topology::Distant, ..Row::HOT },
    Row { name: "denied/distant", topology: Topology::Distant, ..Row::DENIED },
    Row { name: "spread/distant", topology: Topology::Distant, ..Row::SPREAD },
    Row { name: "new/distant", topology: Topology::Distant, ..Row::NEW },
    Row { name: "three-limits/distant", topology: Topology::Distant, ..Row::THREE },
];

pub(super) struct Row {
    pub(super) name: &'static str,
    pub(super) traffic: Traffic,
    pub(super) limits: Limits,
    pub(super) topology: Topology,
    /// How many clients the callers are divided between.
    pub(super) instances: usize,
}

impl Row {
    const HOT: Self = Self {
        name: "hot",
        traffic: Traffic::Hot,
        limits: Limits::Gcra(Quota::AMPLE),
        topology: Topology::Single,
        instances: 4,
    };
    const DENIED: Self = Self {
        name: "denied",
        traffic: Traffic::Denied,
        limits: Limits::Gcra(Quota::SCARCE),
        ..Self::HOT
    };
    const SPREAD: Self = Self { name: "spread", traffic: Traffic::Spread, ..Self::HOT };
    const NEW: Self = Self { name: "new", traffic: Traffic::New, ..Self::HOT };
    const THREE: Self = Self { name: "three-limits", limits: Limits::Three, ..Self::SPREAD };
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Traffic {
    Hot,
    Denied,
    Spread,
    New,
}

impl Traffic {
    /// How many keys are in use before the first round. They are numbered from zero.
    pub(super) fn known_keys(self) -> u64 {
        match self {
            Self::Hot | Self::Denied => 1,
            Self::Spread => SPREAD_KEYS,
            Self::New => 0,
        }
    }

    pub(super) fn next_key(self, rng: &mut Rng) -> u64 {
        if self == Self::New { rng.u64(..) } else { rng.u64(..self.known_keys()) }
    }

    pub(super) fn is_admitted(self) -> bool {
        self != Self::Denied
    }
}

/// Spells out a key's number, reusing `buffer`.
pub(super) fn spell(key: u64, buffer: &mut String) -> &str {
    buffer.clear();
    write!(buffer, "client-{key}").expect("a string accepts any text");
    buffer
}

#[derive(Clone, Copy)]
pub(super) enum Limits {
    Gcra(Quota),
    Log,
    Three,
}

impl Limits {
    /// The quota for the baseline, which has only GCRA.
    pub(super) fn gcra(self) -> Option<Quota> {
        match self {
            Self::Gcra(quota) => Some(quota),
            Self::Three => Some(Quota::AMPLE),
            Self::Log => None,
        }
    }

    /// How often to check each key before the first round.
    pub(super) fn priming_passes(self) -> usize {
        match self {
            // A log costs by its length. This is that of a client at half of 120 a minute.
            Self::Log => 60,
            Self::Gcra(_) | Self::Three => 1,
        }
    }
}

/// One permit each `interval`, and up to `burst` at once.
#[derive(Clone, Copy)]
pub(super) struct Quota {
    pub(super) interval: Duration,
    pub(super) burst: u64,
}

impl Quota {
    /// Admits a whole run, and refills so slowly that a key in use never expires.
    pub(super) const AMPLE: Self = Self { interval: Duration::from_secs(60), burst: 100_000_000 };
    /// Priming exhausts it for the whole run.
    const SCARCE: Self = Self { interval: Duration::from_secs(3_600), burst: 1 };
}

#[derive(Clone, Copy)]
pub(super) enum Topology {
    Single,
    /// One server, [`DELAY`] away.
    Distant,
    Cluster,
}

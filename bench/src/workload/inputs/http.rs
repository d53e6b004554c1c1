//! The rows of a policy and of the tower layer.

use ratecore_tower::Identity;

use super::InputWorkload as Row;
use crate::contender::Contender::{Floor, Ratecore, TowerGovernor};
use crate::contender::layer::{Client, Source, server};
use crate::contender::policy::Algorithm::Gcra;
use crate::contender::policy::{self, SignedIn};
use crate::keys::untuned::{HOSTS_PER_SUBNET, email, ipv6};
use crate::quota::Quota;

pub(super) fn rows() -> [Row; 5] {
    let policy = Row::new("policy-user", |row| {
        row.through(|_, setup| policy::per_user(setup.quota), |id| SignedIn(user(id)))
    });
    let by_user = Row::new("tower-user", |row| {
        row.through(
            |side, setup| server(side, setup.quota, Source::User, Gcra),
            |id| Client::signed_in(user(id)),
        )
    });
    // Ratecore takes a /64 for one client, so each has its own.
    let by_peer = Row::new("tower-ipv6", |row| {
        row.through(
            |side, setup| server(side, setup.quota, Source::Peer, Gcra),
            |id| Client::direct(ipv6(id * HOSTS_PER_SUBNET)),
        )
    });

    // Keys are loaded a permit at a time, and under this quota one keeps them live.
    let quota = Quota::SLOW;
    let policy = Row { quota, contenders: &[Ratecore], is_in_means: false, ..policy };
    let [by_user, by_peer] = [by_user, by_peer].map(|row| Row {
        quota,
        calls: 100_000,
        contenders: &[Ratecore, TowerGovernor, Floor],
        is_in_means: false,
        ..row
    });
    [
        policy,
        by_user,
        by_peer,
        policy.percentiles_of(&[Ratecore]),
        by_user.percentiles_of(&[Ratecore, Floor]),
    ]
}

fn user(id: u32) -> Identity {
    Identity::default().user(email(id))
}

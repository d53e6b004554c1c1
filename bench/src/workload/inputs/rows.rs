//! The rows that need only the core.

use super::InputWorkload as Row;
use crate::contender::Contender::{self, Floor, Governor, GovernorAhash, Ratecore};
use crate::contender::Idle;
use crate::fixture::Newcomers;
use crate::keys::integer;
use crate::keys::untuned::{
    email, ipv6, log_uniform_len, mixed_lengths, named_pair, numbered_pair, uniform_len, uuid,
    uuid_text,
};
use crate::stream::{self, CALLS_PER_SHIFT};
use crate::workload::MANY_KEYS;

/// For rows whose calls are slow, or made on many threads.
const FEWER_CALLS: usize = 300_000;

/// A table of this many addresses is near the size of a last-level cache of 32 MiB.
const CACHE_SIZED_KEYS: u32 = 500_000;

const INTEGER: Row = Row::new("u64", |row| row.plain(integer));
const SEQUENTIAL: Row = Row::new("sequential", |row| row.plain(u64::from));
const IPV6: Row = Row::new("ipv6", |row| row.plain(ipv6));
const UUID_TEXT: Row = Row::new("uuid-text", |row| row.plain(uuid_text));
const EMAIL: Row = Row::new("email", |row| row.plain(email));
const CROWDED: Row = Row { threads: &[8], calls: FEWER_CALLS, ..INTEGER };
const MOSTLY_NEW: Row =
    Row::new("mostly-new-u64", |row| Newcomers::boxed(row.keys, row.calls, integer));
const ANY_ALGORITHM: Row =
    Row::new("any-algorithm-email", |row| row.through(Contender::any_algorithm, email));
const BATCH: Row = Row::new("batch-email", |row| row.through(Contender::batched, email));

const LOG_UNIFORM_LENGTHS: Row = Row::new("lengths-log-uniform", |row| {
    row.on_keys(Contender::gcra, mixed_lengths(row.keys, log_uniform_len))
});
const UNIFORM_LENGTHS: Row = Row::new("lengths-uniform", |row| {
    row.on_keys(Contender::gcra, mixed_lengths(row.keys, uniform_len))
});

pub(super) fn means() -> Vec<Row> {
    let fields = Row::new("fields-u64", |row| row.through(Contender::reading_fields, integer));
    let unkeyed_fields = Row {
        keys: 1,
        contenders: &[Ratecore, Governor, Floor],
        is_in_means: false,
        ..Row::new("fields-unkeyed", |row| row.on_keys(Contender::reading_fields_unkeyed, vec![()]))
    };
    let os_clock = Row {
        is_in_means: false,
        ..Row::new("os-clock-u64", |row| row.through(Contender::on_os_clock, integer))
    };
    vec![
        SEQUENTIAL,
        Row::new("stride-4096", |row| row.plain(|id| u64::from(id) << 12)),
        Row::new("stride-2pow32", |row| row.plain(|id| u64::from(id) << 32)),
        IPV6,
        Row::new("uuid-u128", |row| row.plain(uuid)),
        UUID_TEXT,
        EMAIL,
        Row { calls: FEWER_CALLS, ..LOG_UNIFORM_LENGTHS },
        Row { calls: FEWER_CALLS, ..UNIFORM_LENGTHS },
        Row::new("tuple-str-u64", |row| row.through(Contender::borrowing, named_pair)),
        Row::new("tuple-u32-u64", |row| row.plain(numbered_pair)),
        Row { keys: CACHE_SIZED_KEYS, is_in_means: false, ..IPV6 },
        Row { keys: MANY_KEYS, ..SEQUENTIAL },
        Row { keys: MANY_KEYS, ..UUID_TEXT },
        Row { keys: MANY_KEYS, ..EMAIL },
        Row {
            label: "shifting-u64",
            keys: MANY_KEYS,
            order: stream::shifting,
            // Five rounds take the hot set through every key.
            calls: (MANY_KEYS * CALLS_PER_SHIFT / 5) as usize,
            ..INTEGER
        },
        MOSTLY_NEW,
        Row::new("mostly-new-email", |row| Newcomers::boxed(row.keys, row.calls, email)),
        CROWDED,
        Row { keys: 1, ..CROWDED },
        fields,
        fields.denied(),
        unkeyed_fields,
        unkeyed_fields.denied(),
        ANY_ALGORITHM,
        BATCH,
        os_clock,
    ]
}

pub(super) fn percentiles() -> Vec<Row> {
    let timer = Row::new("timer", |row| row.on_keys(|_, _| Ok(Box::new(Idle)), vec![()]));
    let unkeyed = Row::new("unkeyed", |row| row.on_keys(Contender::unkeyed, vec![()]));
    let beside_governor = [
        INTEGER,
        Row { keys: MANY_KEYS, ..EMAIL },
        LOG_UNIFORM_LENGTHS,
        UNIFORM_LENGTHS,
        MOSTLY_NEW,
        CROWDED,
    ];
    let alone = [Row { keys: 1, ..unkeyed }, ANY_ALGORITHM, BATCH];

    let mut rows = vec![Row { keys: 1, ..timer }.percentiles_of(&[Floor])];
    rows.extend(
        beside_governor.map(|row| row.percentiles_of(&[Ratecore, Governor, GovernorAhash])),
    );
    rows.extend(alone.map(|row| row.percentiles_of(&[Ratecore])));
    rows
}

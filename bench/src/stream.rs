//! The order in which keys arrive, as indices into a workload's key set.

mod clock;

use fastrand::Rng;

pub(crate) use self::clock::StreamClock;

/// Long enough that a branch predictor cannot learn a stream by heart.
const UNLEARNABLE_LEN: u32 = 1 << 18;

/// How many calls a key of a shifting hot set gets, on average, before it cools.
pub(crate) const CALLS_PER_SHIFT: u32 = 8;

fn len_for(keys: u32) -> u32 {
    match keys {
        // There is no order to learn, so a longer stream would only fill the cache.
        1 => 1 << 10,
        _ => UNLEARNABLE_LEN.max(2 * keys),
    }
}

/// Every key equally often, in random order.
pub(crate) fn uniform(keys: u32, rng: &mut Rng) -> Vec<u32> {
    let mut ids: Vec<u32> = (0..len_for(keys)).map(|n| n % keys).collect();
    rng.shuffle(&mut ids);
    ids
}

/// Every key once in each pass, in a new order each time. No key strays from the common pace by
/// more than one request.
pub(crate) fn steady(keys: u32, rng: &mut Rng) -> Vec<u32> {
    recorded(&Vec::from_iter(0..keys), keys, rng)
}

/// Key `n` with a probability proportional to `1 / (n + 1)`.
pub(crate) fn zipf(keys: u32, rng: &mut Rng) -> Vec<u32> {
    let mut total = 0.0;
    let cumulative: Vec<f64> = (1..=keys)
        .map(|rank| {
            total += f64::from(rank).recip();
            total
        })
        .collect();
    (0..len_for(keys))
        .map(|_| {
            let point = rng.f64() * total;
            cumulative.partition_point(|&weight| weight < point) as u32
        })
        .collect()
}

/// Any key of a hot hundredth, which slides round all the keys, one every [`CALLS_PER_SHIFT`] calls.
pub(crate) fn shifting(keys: u32, rng: &mut Rng) -> Vec<u32> {
    let hot = keys.div_ceil(100);
    (0..keys * CALLS_PER_SHIFT).map(|n| (n / CALLS_PER_SHIFT + rng.u32(..hot)) % keys).collect()
}

/// One call in ten for any of the `known` keys. Each of the others is for the next new key.
pub(crate) fn mostly_new(known: u32, calls: usize, rng: &mut Rng) -> Vec<u32> {
    let mut newest = known - 1;
    let next = |_| {
        if rng.u32(..10) == 0 {
            return rng.u32(..known);
        }
        newest += 1;
        newest
    };
    (0..calls).map(next).collect()
}

/// A recording played over and over. Its clients trade keys before each pass, which keeps its
/// bursts and skew but leaves nothing to learn.
pub(crate) fn recorded(arrivals: &[u32], keys: u32, rng: &mut Rng) -> Vec<u32> {
    let mut key_of_client: Vec<u32> = (0..keys).collect();
    let mut ids = Vec::new();
    while ids.len() < len_for(keys) as usize {
        rng.shuffle(&mut key_of_client);
        ids.extend(arrivals.iter().map(|&client| key_of_client[client as usize]));
    }
    ids
}

#[cfg(test)]
mod tests {
    use super::*;

    fn histogram(ids: &[u32], keys: usize) -> Vec<u32> {
        let mut counts = vec![0; keys];
        for &id in ids {
            counts[id as usize] += 1;
        }
        counts
    }

    #[test]
    fn a_uniform_stream_covers_every_key_evenly() {
        let counts = histogram(&uniform(10_000, &mut Rng::with_seed(0)), 10_000);
        assert!(counts.iter().all(|count| (26..=27).contains(count)));
    }

    #[test]
    fn a_steady_stream_has_every_key_once_in_each_pass() {
        let ids = steady(1_000, &mut Rng::with_seed(0));
        assert!(ids.chunks(1_000).all(|pass| histogram(pass, 1_000) == [1; 1_000]));
    }

    #[test]
    fn zipf_popularity_falls_with_rank() {
        let counts = histogram(&zipf(1_000, &mut Rng::with_seed(0)), 1_000);
        let first_to_tenth = f64::from(counts[0]) / f64::from(counts[9]);
        assert!((9.0..11.0).contains(&first_to_tenth), "{first_to_tenth}");
    }

    #[test]
    fn a_hot_set_is_small_at_any_time_but_reaches_nearly_every_key() {
        let ids = shifting(10_000, &mut Rng::with_seed(0));
        let reached = |ids| histogram(ids, 10_000).iter().filter(|&&count| count > 0).count();
        assert!(ids.chunks(800).all(|ids| reached(ids) <= 200));
        assert!(reached(&ids) > 9_900);
    }

    #[test]
    fn nine_calls_in_ten_bring_a_new_key() {
        let mut ids = mostly_new(100, 10_000, &mut Rng::with_seed(0));
        ids.retain(|&id| id >= 100);
        assert!(ids.is_sorted_by(|a, b| a < b));
        assert!((8_900..9_100).contains(&ids.len()), "{}", ids.len());
    }

    #[test]
    fn a_recording_keeps_its_pattern_on_every_pass() {
        let ids = recorded(&[0, 0, 1], 2, &mut Rng::with_seed(0));
        assert!(ids.chunks(3).all(|ids| ids == [0, 0, 1] || ids == [1, 1, 0]));
    }
}

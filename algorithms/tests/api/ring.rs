//! A wide window's counters decide as its history does, in every layout.

use ratecore_algorithms::{
    Algorithm, AnyAlgorithm, Counters, Decision, FRESH, Nanos, Refund, Refunds, Shape,
    SlidingWindow,
};

use crate::key::Key;
use crate::reference::{Kind, Quota};
use crate::traffic::Traffic;
use crate::{SECOND, rate};

type Inline = <SlidingWindow as Algorithm>::Inline;

/// A rate, its segments, the words of its counters, and whether the key's word holds the total.
/// The windows are strict, so they count one segment more.
const LAYOUTS: [(&str, u32, usize, bool); 12] = [
    // Lanes of 16 bits.
    ("1000/min", 4, 2, true),
    ("65_535/min", 12, 4, true),
    ("65_535/min", 13, 8, true),
    ("5/min", 60, 16, true),
    ("65_535/day", 128, 64, true),
    ("9/5ns", 5, 4 + 1, false),
    // Of 32.
    ("65_536/min", 2, 2, true),
    ("4_294_967_295/day", 6, 4, true),
    ("4_294_967_295/s", 60, 32 + 1, false),
    // Of 64.
    ("4_294_967_296/day", 3, 4, true),
    ("4_294_967_296/ms", 1, 2 + 1, false),
    ("18446744073709551615/s", 128, 256 + 1, false),
];

struct Words(Vec<u64>);

impl Counters for Words {
    fn get(&self, index: usize) -> u64 {
        self.0[index]
    }

    fn set(&mut self, index: usize, value: u64) {
        self.0[index] = value;
    }
}

/// One key's state as a word and counters.
struct Ring {
    window: AnyAlgorithm,
    word: u64,
    counters: Words,
}

impl Ring {
    /// A fresh key's counters may hold anything.
    fn new(window: AnyAlgorithm) -> Self {
        let Shape::Counters(words) = window.shape() else { panic!("{window:?} has no counters") };
        let noise = (1..=words as u64).map(|index| index.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        Self { window, word: FRESH, counters: Words(noise.collect()) }
    }

    fn of(key: &Key) -> Self {
        let mut ring = Self::new(key.algorithm);
        ring.word = ring.window.write_counters(key.word, &key.history, &mut ring.counters);
        ring
    }

    fn check(&mut self, now: Nanos, cost: u64) -> Decision {
        let step = self.window.step_with(self.word, &self.counters, now, cost).unwrap();
        let has_spent = step.decision.is_allowed() && cost != 0;
        assert_eq!(step.word != self.word || step.turn.is_some(), has_spent);
        step.turn.inspect(|turn| turn.apply(&mut self.counters));
        self.word = step.word;
        step.decision
    }

    fn lots(&self) -> (u64, Vec<(u64, u64)>) {
        let (word, history) = self.window.read_counters::<Inline>(self.word, &self.counters);
        (word, history.lots().collect())
    }
}

fn strict(text: &str, segments: u32) -> AnyAlgorithm {
    SlidingWindow::strict(rate(text), segments).unwrap().into()
}

/// Runs traffic with refunds through both forms. `rewrites` says whether the counters are made
/// afresh from the history before a request.
fn assert_agree(falters: bool, rewrites: impl Fn(usize) -> bool) {
    for (text, segments, ..) in LAYOUTS {
        println!("{text} in {segments}");
        let (window, kind) =
            (strict(text, segments), Kind::SlidingWindow { segments, strict: true });
        let (count, period) = (window.limit(), rate(text).period().as_nanos());
        for mut traffic in Traffic::runs(Quota { kind, count, period, offset: 0 }) {
            let (mut key, mut ring) = (Key::new(window), Ring::new(window));
            let (mut admissions, mut latest) = (Vec::new(), 0);
            for request in 0..8 * Traffic::REQUESTS {
                if falters {
                    traffic.falter();
                }
                if rewrites(request) {
                    ring = Ring::of(&key);
                }
                let (now, cost) = traffic.next(&key);
                let decision = key.check_by_history(now, cost);
                assert_eq!(ring.check(now, cost), decision, "cost {cost} at {now}");
                if decision.is_allowed() && cost != 0 {
                    admissions.push((Refunds::default().admission(&window, &decision, cost), cost));
                }
                latest = now.max(latest);
                if let Some(index) = admissions.len().checked_sub(1 + request % 7) {
                    let (admission, cost) = admissions.remove(index);
                    let claim = (&admission, cost.div_ceil(1 + request as u64 % 2));
                    let refund = |word, apply: &mut dyn FnMut(&Refund) -> (u64, u64)| {
                        Refunds::default().refund((&window, word), claim, latest, apply)
                    };
                    let (word, Ring { counters, .. }) = (ring.word, &mut ring);
                    let (by_history, by_ring);
                    (key.word, by_history) = refund(key.word, &mut |it| {
                        it.apply(&window, key.word, &mut key.history, latest)
                    });
                    (ring.word, by_ring) =
                        refund(word, &mut |it| it.apply_with(&window, word, counters, latest));
                    assert_eq!(by_ring, by_history, "refund at {latest}");
                }
                assert_eq!(ring.lots(), (key.word, key.history.lots().collect()), "at {now}");
            }
        }
    }
}

#[test]
fn the_limit_and_the_segments_set_the_layout() {
    for (text, segments, words, is_total_in_word) in LAYOUTS {
        let window = strict(text, segments);
        let layout = (window.shape(), window.can_step());
        assert_eq!(layout, (Shape::Counters(words), is_total_in_word), "{text} in {segments}");
    }
}

#[test]
fn counters_decide_and_refund_as_the_history_does() {
    assert_agree(false, |_| false);
}

#[test]
fn they_agree_when_the_clock_turns_back() {
    assert_agree(true, |_| false);
}

#[test]
fn they_agree_when_the_counters_are_written_from_the_history() {
    assert_agree(false, |request| request % 5 == 0);
}

#[test]
fn only_opening_a_segment_writes_the_counters() {
    let mut ring = Ring::new(strict("10/min", 60));
    for (second, cost, turns) in
        [(0, 2, true), (0, 2, false), (5, 9, false), (5, 0, false), (5, 2, true)]
    {
        let step = ring.window.step_with(ring.word, &ring.counters, second * SECOND, cost).unwrap();
        assert_eq!(step.turn.is_some(), turns, "cost {cost} at {second} s");
        let _ = ring.check(second * SECOND, cost);
    }
}

#[test]
fn counters_that_were_read_during_a_turn_cause_no_panic() {
    for (text, segments, ..) in LAYOUTS {
        let mut ring = Ring::new(strict(text, segments));
        assert!(ring.check(0, 1).is_allowed());
        let torn = Ring::new(ring.window).counters;
        for cost in [0, 1, ring.window.limit(), u64::MAX] {
            assert!(ring.window.step_with(ring.word, &torn, 0, cost).is_some());
        }
    }
}

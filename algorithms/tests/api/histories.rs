//! How much room a history needs, and what it does with less.

use ratecore_algorithms::{Algorithm, FRESH, History, Lot, SlidingLog, SlidingWindow};

use crate::key::Key;
use crate::{SECOND, rate};

fn log() -> SlidingLog {
    SlidingLog::new(rate("10/min")).unwrap()
}

/// Spends one permit at 0 s, two at 10 s and three at 20 s.
fn with_three_lots(mut key: Key) -> Key {
    for lot in 0..3 {
        key.spend(lot * 10 * SECOND, lot + 1);
    }
    key
}

/// What the key has as each of those lots is due.
fn returns(key: &Key) -> [u64; 3] {
    [60, 70, 80].map(|second| key.remaining(second * SECOND))
}

#[test]
fn a_history_holds_one_more_lot_than_its_storage_up_to_the_longest_log() {
    let longest = SlidingLog::MAX_LIMIT as usize;
    for (storage, capacity) in [(0, 1), (7, 8), (longest - 1, longest), (longest, longest)] {
        assert_eq!(History::new(vec![Lot::default(); storage]).capacity(), capacity);
    }
}

#[test]
fn a_charge_needs_room_for_the_lots_that_still_count_and_its_own() {
    assert_eq!(Key::new(log()).lots_needed(0), 1);
    let key = with_three_lots(Key::new(log()));
    for (second, lots) in [(20, 3), (21, 4), (59, 4), (60, 3), (70, 2), (80, 1)] {
        assert_eq!(key.lots_needed(second * SECOND), lots, "at {second} s");
    }
}

#[test]
fn a_full_history_holds_its_oldest_permits_until_the_next_lot_returns() {
    for (room, expected) in [(3, [5, 7, 10]), (2, [4, 7, 10]), (1, [4, 4, 10])] {
        let grown = with_three_lots(Key::with_room(log(), room));
        let mut copied = with_three_lots(Key::new(log()));
        copied.move_history(room);
        for key in [grown, copied] {
            assert_eq!((returns(&key), key.history.is_blurred()), (expected, room < 3));
        }
    }
}

#[test]
fn a_blur_lasts_until_the_held_permits_return_however_much_room_there_is() {
    let mut key = with_three_lots(Key::with_room(log(), 2));
    key.move_history(8);
    for (second, is_blurred) in [(69, true), (70, false)] {
        key.spend(second * SECOND, 1);
        assert_eq!(key.history.is_blurred(), is_blurred, "at {second} s");
    }
}

#[test]
fn the_widest_window_fits_its_inline_storage() {
    let window = SlidingWindow::strict(rate("1000/128s"), SlidingWindow::MAX_SEGMENTS).unwrap();
    let mut history = History::<<SlidingWindow as Algorithm>::Inline>::default();
    let mut word = FRESH;
    for second in 0..300 {
        word = window.charge(word, &mut history, second * SECOND, 1);
        assert!(!history.is_blurred(), "at {second} s");
    }
    assert_eq!(window.consult(word, &history, 299 * SECOND, 0).decision.remaining(), 1000 - 129);
}

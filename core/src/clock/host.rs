//! Whether this host's counter can be trusted.

pub(super) fn counter_is_sound() -> bool {
    crate::raw::has_invariant_counter()
}

//! Renders within a small part of the usual limits. A process that renders for many at once tries that first,
//! and lets the few renderings that need more take turns. That bounds its memory.

use std::cell::Cell;

/// The small limits are the usual ones divided by this.
const DIVISOR: usize = 32;

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Usual,
    Sparing,
    /// A rendering has been stopped by a small limit.
    Exceeded,
}

thread_local!(static MODE: Cell<Mode> = const { Cell::new(Mode::Usual) });

/// Does the work within the small limits, and tells whether one of them has stopped a rendering.
pub fn sparingly<T>(work: impl FnOnce() -> T) -> (T, bool) {
    struct Restore(Mode);
    impl Drop for Restore {
        fn drop(&mut self) {
            MODE.set(self.0);
        }
    }
    let _restore = Restore(MODE.replace(Mode::Sparing));
    let outcome = work();
    (outcome, MODE.get() == Mode::Exceeded)
}

/// Whether the amount is over the limit that holds on this thread.
#[inline]
pub(super) fn exceeds(amount: usize, usual_limit: usize) -> bool {
    if amount <= usual_limit / DIVISOR {
        return false;
    }
    if MODE.get() == Mode::Usual {
        return amount > usual_limit;
    }
    MODE.set(Mode::Exceeded);
    true
}

//! Does work that may take long, such as rendering, without holding up other instances.
//!
//! Each such piece hands the runtime's other tasks to another thread. Most are short, and in a burst
//! the threads would multiply faster than they finish, by the hundred, each with memory of its own.
//! So no more pieces start than there are cores, until those have ended or proved to be long.

use std::cell::Cell;
use std::sync::{Condvar, LazyLock, Mutex, PoisonError};
use std::time::Duration;

use tokio::runtime::{Handle, RuntimeFlavor};

use super::lock;

const LONG: Duration = Duration::from_millis(2);
const PIECES_IN_A_ROW: u8 = 3;

static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
static RECENT: Mutex<Recent> = Mutex::new(Recent { round: 0, running: 0 });
static ENDED: Condvar = Condvar::new();

tokio::task_local!(static HAS_NEEDED_MORE: Cell<bool>);

/// The pieces that have started in the present round and have not ended. A new round begins when a piece has
/// waited for [`LONG`]. Those that are still running then have proved to be long, and no longer count.
struct Recent {
    round: u64,
    running: usize,
}

struct Turn {
    round: u64,
}

/// Runs blocking work from async code. On a single-threaded runtime it runs in place, which keeps scenarios
/// deterministic. Within [`within_small_limits`], its renderings keep to those limits.
pub(crate) fn heavy<T>(work: impl FnOnce() -> T) -> T {
    if HAS_NEEDED_MORE.try_with(|_| ()).is_err() {
        return off_the_runtime(work);
    }
    let (outcome, needs_more) = off_the_runtime(|| phaseline_plans::template::sparingly(work));
    HAS_NEEDED_MORE.with(|flag| flag.set(flag.get() || needs_more));
    outcome
}

/// Has every rendering of the future keep to [small limits](phaseline_plans::template::sparingly). It gives
/// `None` if one has needed more.
pub(crate) async fn within_small_limits<T>(work: impl Future<Output = T>) -> Option<T> {
    let work = async {
        let outcome = work.await;
        (!HAS_NEEDED_MORE.with(Cell::get)).then_some(outcome)
    };
    HAS_NEEDED_MORE.scope(Cell::new(false), work).await
}

fn off_the_runtime<T>(work: impl FnOnce() -> T) -> T {
    match Handle::current().runtime_flavor() {
        RuntimeFlavor::MultiThread => {
            let turn = Turn::take();
            let outcome = tokio::task::block_in_place(work);
            drop(turn);
            give_way();
            outcome
        }
        _ => work(),
    }
}

/// `block_in_place` hands the runtime's tasks to another thread. A piece often ends before that thread has
/// had a core, and the next piece then starts yet another thread. Yielding lets it catch up. Yielding after
/// every piece would delay a lone instance on a busy machine.
fn give_way() {
    thread_local!(static PIECES: Cell<u8> = const { Cell::new(0) });
    PIECES.set((PIECES.get() + 1) % PIECES_IN_A_ROW);
    if PIECES.get() == 0 {
        std::thread::yield_now();
    }
}

impl Turn {
    fn take() -> Self {
        let waited = ENDED.wait_timeout_while(lock(&RECENT), LONG, |recent| recent.running >= *CORES);
        let (mut recent, wait) = waited.unwrap_or_else(PoisonError::into_inner);
        if wait.timed_out() {
            *recent = Recent { round: recent.round + 1, running: 0 };
        }
        recent.running += 1;
        Self { round: recent.round }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let mut recent = lock(&RECENT);
        if recent.round == self.round {
            recent.running -= 1;
            drop(recent);
            ENDED.notify_one();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Barrier};

    use super::*;

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn work_that_hangs_keeps_no_other_from_starting() {
        let pieces = *CORES * 3;
        let all = Arc::new(Barrier::new(pieces));
        let each = |all: Arc<Barrier>| tokio::spawn(async move { heavy(|| all.wait().is_leader()) });
        let ended = futures::future::try_join_all(std::iter::repeat_n(all, pieces).map(each)).await.unwrap();
        assert_eq!(ended.into_iter().filter(|is_leader| *is_leader).count(), 1);
    }
}

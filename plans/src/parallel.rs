//! Spreads the reading and writing of large manifests over a few cores.

use std::sync::LazyLock;

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

/// Less text than this takes less time than starting threads does.
const LEAST_BYTES: usize = 128 << 10;
/// Each thread keeps memory of its own, and a chart has few large files.
const MOST_THREADS: usize = 4;

static POOL: LazyLock<Option<ThreadPool>> = LazyLock::new(|| {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    ThreadPoolBuilder::new().num_threads(cores.min(MOST_THREADS)).build().ok()
});

/// Does the work for each item, and gives the results in the order of the items. `bytes` is the size of them all.
pub fn map<T: Sync, R: Send>(items: &[T], bytes: usize, work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    if bytes >= LEAST_BYTES
        && let Some(pool) = &*POOL
    {
        return pool.install(|| items.par_iter().with_max_len(1).map(&work).collect());
    }
    items.iter().map(work).collect()
}

//! One thread for all the costly checks.
//!
//! The system's allocator keeps what a thread has freed for that thread's later use. If costly checks ran on any of
//! the runtime's threads, each thread would come to keep the memory of one, although only one runs at a time.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{LazyLock, mpsc};

use tokio::runtime::Handle;
use tokio::sync::oneshot;

type Job = Box<dyn FnOnce() + Send>;

static JOBS: LazyLock<mpsc::Sender<Job>> = LazyLock::new(|| {
    let (sender, jobs) = mpsc::channel::<Job>();
    let work = move || jobs.into_iter().for_each(|job| _ = catch_unwind(AssertUnwindSafe(job)));
    // If no thread can be had, the receiver is dropped, and every job gives `None`.
    _ = std::thread::Builder::new().spawn(work);
    sender
});

/// Polls the work on that thread, after the work before it. It gives `None` if the work has panicked.
pub(crate) async fn on_the_thread_for_costly_work<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> Option<T> {
    let runtime = Handle::current();
    let (mut sender, outcome) = oneshot::channel();
    let job = move || {
        runtime.block_on(async {
            tokio::select! {
                done = work => drop(sender.send(done)),
                () = sender.closed() => {}
            }
        });
    };
    JOBS.send(Box::new(job)).ok()?;
    outcome.await.ok()
}

#[cfg(test)]
mod tests {
    use std::thread::current;

    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    async fn all_work_stays_on_one_thread_across_its_waits() {
        let work = || async {
            tokio::time::sleep(std::time::Duration::from_millis(1)).await;
            tokio::task::block_in_place(|| current().id())
        };
        let first = on_the_thread_for_costly_work(work()).await.unwrap();
        assert_ne!(first, current().id());
        assert_eq!(on_the_thread_for_costly_work(work()).await, Some(first));
    }
}

//! One thread for all the costly checks.
//!
//! The system's allocator keeps what a thread has freed for that thread's later use. If costly checks ran on any of
//! the runtime's threads, each thread would come to keep the memory of one, although only one runs at a time.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;

use tokio::runtime::Handle;
use tokio::sync::oneshot;

type Job = Box<dyn FnOnce() + Send>;

/// The thread ends when this is dropped.
pub struct Lane(mpsc::Sender<Job>);

impl Default for Lane {
    fn default() -> Self {
        let (sender, jobs) = mpsc::channel::<Job>();
        let work = move || jobs.into_iter().for_each(|job| _ = catch_unwind(AssertUnwindSafe(job)));
        // If no thread can be had, the receiver is dropped, and `run` says so.
        _ = std::thread::Builder::new().spawn(work);
        Self(sender)
    }
}

impl Lane {
    /// Polls the work on the lane's thread. It gives `None` if the work has panicked, or there is no thread.
    pub async fn run<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> Option<T> {
        let runtime = Handle::current();
        let (mut sender, outcome) = oneshot::channel();
        let job = move || {
            runtime.block_on(async {
                tokio::select! {
                    done = work => _ = sender.send(done),
                    () = sender.closed() => {}
                }
            });
        };
        self.0.send(Box::new(job)).ok()?;
        outcome.await.ok()
    }
}

#[cfg(test)]
mod tests {
    use std::thread::current;

    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    async fn all_work_stays_on_one_thread_across_its_waits() {
        let lane = Lane::default();
        let work = || async {
            tokio::time::sleep(std::time::Duration::from_millis(1)).await;
            tokio::task::block_in_place(|| current().id())
        };
        let first = lane.run(work()).await.unwrap();
        assert_ne!(first, current().id());
        assert_eq!(lane.run(work()).await, Some(first));
    }
}

//! Spawns work that ends when the engine stops.

use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// Clones spawn into the same group.
#[derive(Clone, Default)]
pub struct Spawner {
    pub stop: CancellationToken,
    tasks: TaskTracker,
}

impl Spawner {
    /// The work is dropped wherever it is when the group stops, and then gives `None`. Since every
    /// step is committed before it is taken, stopping needs no more care than a crash does.
    pub fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<Option<T>> {
        let stop = self.stop.clone();
        // Each wrapper would otherwise hold a copy of the future's bytes, and move them.
        let work = Box::pin(work);
        self.tasks.spawn(async move {
            tokio::select! {
                biased;
                () = stop.cancelled() => None,
                result = work => Some(result),
            }
        })
    }

    /// Stops all the work, and returns when it has stopped.
    pub async fn shut_down(&self) {
        self.stop.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}

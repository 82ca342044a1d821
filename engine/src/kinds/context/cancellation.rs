//! Tells work that outlives an attempt's future that the attempt has been given up.

use tokio_util::sync::CancellationToken;

use super::TaskContext;

/// From [`TaskContext::cancellation`]. Clones tell of the same attempt.
#[derive(Clone, Debug)]
pub struct Cancellation(CancellationToken);

impl Cancellation {
    /// Whether the attempt has been given up.
    pub fn is_cancelled(&self) -> bool {
        self.0.is_cancelled()
    }

    /// Waits until it is.
    pub async fn cancelled(&self) {
        self.0.cancelled().await;
    }
}

impl TaskContext {
    /// Fires when the attempt's future is dropped before it has returned: because the run is cancelled or has
    /// failed, the step has timed out, the task awaits a signal, or the engine stops. Hand it to any thread
    /// or task that the attempt starts.
    pub fn cancellation(&self) -> Cancellation {
        Cancellation(self.abandoned.clone())
    }
}

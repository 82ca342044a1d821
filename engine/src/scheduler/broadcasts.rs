//! What the engine tells whoever listens.

use std::sync::Arc;

use phaseline_store::StoreError;
use tokio::sync::{broadcast, watch};

use crate::base::changes::Listeners;
use crate::base::notice::{BACKLOG, Notice};

pub(crate) struct Broadcasts {
    /// Every transition.
    pub notices: broadcast::Sender<Arc<Notice>>,
    /// Which instances have changed.
    pub changes: Listeners,
    /// The last error that has stopped an instance.
    pub store_failure: watch::Sender<Option<StoreError>>,
}

impl Default for Broadcasts {
    fn default() -> Self {
        Self {
            notices: broadcast::Sender::new(BACKLOG),
            changes: Listeners::default(),
            store_failure: watch::Sender::new(None),
        }
    }
}

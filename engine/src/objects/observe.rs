//! Follows any object by its name, whoever has made it, through its absences and replacements.

use std::sync::Arc;
use std::time::Duration;

use phaseline_plans::backoff::Backoff;
use phaseline_plans::names::ObjectRef;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use super::follow::is_newer;
use super::watches::{Feed, Topic, Watches};
use crate::base::cluster::{Cluster, ClusterError, Scope};
use crate::base::json::uid;

/// The pauses between reads, while no watch shows the object.
const READS: Backoff = Backoff { first: Duration::from_millis(250), longest: Duration::from_secs(10) };

pub struct Observer<'a> {
    cluster: Arc<dyn Cluster>,
    watches: &'a Watches,
    object: ObjectRef,
    /// `None` until the object has been read once.
    feed: Option<Feed>,
    /// `None` while the object is not there.
    last: Option<Value>,
    reads: u32,
    read_at: Instant,
}

impl<'a> Observer<'a> {
    pub fn new(cluster: Arc<dyn Cluster>, watches: &'a Watches, object: ObjectRef) -> Self {
        Self { cluster, watches, object, feed: None, last: None, reads: 0, read_at: Instant::now() }
    }

    /// Asks the server itself.
    pub async fn read(&mut self) -> Result<Option<Value>, ClusterError> {
        self.last = self.cluster.get(&self.object).await.map_err(|error| error.about(&self.object))?;
        self.reads = self.reads.saturating_add(1);
        self.read_at = Instant::now() + READS.exact_pause(self.reads);
        Ok(self.last.clone())
    }

    /// Gives the next state after the last that was given. It is safe to cancel.
    pub async fn next(&mut self) -> Result<Option<Value>, ClusterError> {
        if self.reads == 0 {
            return self.read().await;
        }
        loop {
            let Self { watches, object, last, .. } = self;
            let feed = self.feed.get_or_insert_with(|| subscribe(watches, object, last.as_ref()));
            let shown = feed.objects().pop();
            // A watch may lag, so only a read tells that the object has come, gone or been replaced.
            match shown.as_ref().zip(last.as_ref()).filter(|(shown, last)| uid(shown) == uid(last)) {
                Some((shown, known)) if is_newer(shown, known) => {
                    *last = Some(Value::clone(shown));
                    return Ok(last.clone());
                }
                Some(_) => {
                    feed.changed().await;
                    self.read_at = Instant::now();
                    continue;
                }
                None => _ = timeout_at(self.read_at, feed.changed()).await,
            }
            let before = self.last.clone();
            if self.read().await? != before {
                return Ok(self.last.clone());
            }
        }
    }
}

/// The watch that all tasks share shows only the objects that bear our label.
fn subscribe(watches: &Watches, object: &ObjectRef, live: Option<&Value>) -> Feed {
    if live.is_some_and(super::labels::is_watched) {
        watches.follow(Scope::of(object), Topic::Name(object.name.clone()))
    } else {
        watches.follow_unlabelled(object)
    }
}

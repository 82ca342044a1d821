//! Follows one object from a state that we know, through the shared watch.

use phaseline_plans::backoff::Backoff;
use phaseline_plans::names::ObjectRef;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use super::watches::{Feed, Topic};
use super::{Objects, labels};
use crate::base::cluster::{Cluster, ClusterError, ClusterErrorKind, Scope};
use crate::base::json::{uid, version};

pub struct Follower<'a> {
    cluster: &'a dyn Cluster,
    pub object: ObjectRef,
    /// The latest state that is known.
    pub live: Value,
    feed: Feed,
    /// How often the object has been read because the watch did not show it.
    reads: u32,
    read_at: Instant,
}

pub enum Seen {
    Changed,
    Gone,
    /// Waiting goes on, and uses no attempt.
    Outage(ClusterError),
}

impl<'a> Follower<'a> {
    pub fn new(objects: &Objects<'a>, live: Value) -> Self {
        let object = ObjectRef::of(&live);
        let feed = if objects.owner.is_a_chart() && !labels::is_watched(&live) {
            objects.watches.follow_unlabelled(&object)
        } else {
            objects.watches.follow(Scope::of(&object), Topic::Name(object.name.clone()))
        };
        let read_at = Instant::now() + Backoff::default().first;
        Self { cluster: objects.cluster, object, live, feed, reads: 0, read_at }
    }

    /// Waits for news. It is safe to cancel.
    pub async fn next(&mut self) -> Result<Seen, ClusterError> {
        loop {
            let cached = self.feed.objects().pop().filter(|cached| uid(cached) == uid(&self.live));
            if let Some(last) = self.feed.last_deleted().filter(|last| uid(last) == uid(&self.live)) {
                self.live = Value::clone(&last);
                return Ok(Seen::Gone);
            }
            match cached {
                Some(cached) if is_newer(&cached, &self.live) => {
                    self.live = Value::clone(&cached);
                    return Ok(Seen::Changed);
                }
                Some(_) => self.feed.changed().await,
                // The watch is behind, broken or forbidden, or it missed the deletion. Only a read tells.
                None if timeout_at(self.read_at, self.feed.changed()).await.is_err() => {
                    return self.read().await;
                }
                None => {}
            }
        }
    }

    /// Asks the server itself, until it answers.
    pub async fn read_despite_outages(&mut self) -> Result<Seen, ClusterError> {
        loop {
            match self.read().await? {
                Seen::Outage(_) => tokio::time::sleep_until(self.read_at).await,
                seen => return Ok(seen),
            }
        }
    }

    async fn read(&mut self) -> Result<Seen, ClusterError> {
        let answer = self.cluster.get(&self.object).await;
        let asked = answer.as_ref().err().and_then(|error| error.retry_after).unwrap_or_default();
        self.reads = self.reads.saturating_add(1);
        let backoff = Backoff::default();
        let pause = backoff.exact_pause(self.reads.saturating_add(1)).max(asked).min(backoff.longest);
        self.read_at = Instant::now() + pause;
        match answer {
            Ok(Some(live)) if uid(&live) == uid(&self.live) => {
                self.live = live;
                Ok(Seen::Changed)
            }
            Ok(_) => Ok(Seen::Gone),
            Err(error) if error.kind == ClusterErrorKind::Outage => Ok(Seen::Outage(error)),
            Err(error) => Err(error.about(&self.object)),
        }
    }
}

/// Resource versions of one kind are integers that rise. For a server whose are not, any other
/// version is taken as news.
pub(super) fn is_newer(a: &Value, b: &Value) -> bool {
    match (version(a).parse::<u128>(), version(b).parse::<u128>()) {
        (Ok(a), Ok(b)) => a > b,
        _ => version(a) != version(b),
    }
}

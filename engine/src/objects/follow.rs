//! Follows one object from a state that we know, through the shared watch.

use phaseline_plans::backoff::Backoff;
use phaseline_plans::names::{ObjectRef, items, text};
use serde_json::Value;
use tokio::time::{Duration, Instant, sleep, sleep_until, timeout_at};

use super::schemas::condensed;
use super::watches::{Feed, Topic};
use super::{Objects, kinds, labels};
use crate::base::cluster::{Cluster, ClusterError, ClusterErrorKind, Scope};
use crate::base::json::{is_terminating, uid, version};

/// A new CRD whose kind is not served after this long is read, since its names may be in conflict.
const TIME_TO_BE_SERVED: Duration = Duration::from_secs(3);
const DISCOVERY_PAUSE: Duration = Duration::from_millis(50);

pub struct Follower<'a> {
    cluster: &'a dyn Cluster,
    pub object: ObjectRef,
    /// The latest state that is known. A CRD may have hashes in the place of its schemas.
    pub live: Value,
    /// A new CRD has none. A watch would list and keep every CRD that we have, and each may take megabytes.
    feed: Option<Feed>,
    /// The kind of a new CRD has been seen in discovery.
    is_served: bool,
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
        let is_a_new_definition = kinds::is_definition(&object.key())
            && items(&live, "/status/conditions").is_empty()
            && !is_terminating(&live);
        let feed = if is_a_new_definition {
            None
        } else if objects.owner.is_a_chart() && !labels::is_watched(&live) {
            Some(objects.watches.follow_unlabelled(&object))
        } else {
            Some(objects.watches.follow(Scope::of(&object), Topic::Name(object.name.clone())))
        };
        let patience = if is_a_new_definition { TIME_TO_BE_SERVED } else { Backoff::default().first };
        let read_at = Instant::now() + patience;
        Self { cluster: objects.cluster, object, live, feed, is_served: false, reads: 0, read_at }
    }

    /// Waits for news. It is safe to cancel.
    pub async fn next(&mut self) -> Result<Seen, ClusterError> {
        let Some(feed) = &mut self.feed else { return self.next_of_a_new_definition().await };
        loop {
            let cached = feed.objects().pop().filter(|cached| uid(cached) == uid(&self.live));
            if let Some(last) = feed.last_deleted().filter(|last| uid(last) == uid(&self.live)) {
                self.live = condensed(Value::clone(&last));
                return Ok(Seen::Gone);
            }
            match cached {
                Some(cached) if is_newer(&cached, &self.live) => {
                    self.live = condensed(Value::clone(&cached));
                    return Ok(Seen::Changed);
                }
                Some(_) => feed.changed().await,
                // The watch is behind, broken or forbidden, or it missed the deletion. Only a read tells.
                None if timeout_at(self.read_at, feed.changed()).await.is_err() => {
                    return self.read().await;
                }
                None => {}
            }
        }
    }

    /// Asks discovery, which is cheap, and reads the CRD once its kind is served or a read is due.
    async fn next_of_a_new_definition(&mut self) -> Result<Seen, ClusterError> {
        while !self.is_served && Instant::now() < self.read_at {
            let spec = &self.live["spec"];
            let version = items(spec, "/versions").iter().find(|version| version["served"] == true);
            let version = version.map(|version| text(version, "/name"));
            let served = self.cluster.kind(text(spec, "/group"), version, text(spec, "/names/kind")).await;
            if matches!(served, Ok(Some(_))) {
                self.is_served = true;
                self.read_at = Instant::now();
            } else {
                sleep(DISCOVERY_PAUSE.saturating_mul(self.reads.saturating_add(1))).await;
            }
        }
        sleep_until(self.read_at).await;
        self.read().await
    }

    /// Asks the server itself, until it answers.
    pub async fn read_despite_outages(&mut self) -> Result<Seen, ClusterError> {
        loop {
            match self.read().await? {
                Seen::Outage(_) => sleep_until(self.read_at).await,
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
                self.live = condensed(live);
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

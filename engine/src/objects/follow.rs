//! Follows one object from a state that we know, through the shared watch.

use std::time::Duration;

use phaseline_plans::names::ObjectRef;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use super::json::{uid, version};
use super::watches::{Feed, Topic, Watches};
use crate::cluster::{ClusterError, ClusterErrorKind, Scope};
use crate::task::{TaskContext, TaskError};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

pub struct Follower<'a> {
    context: &'a TaskContext,
    pub object: ObjectRef,
    /// The latest state that is known.
    pub live: Value,
    feed: Feed,
    pause: Duration,
    read_at: Instant,
}

pub enum Seen {
    Changed,
    Gone,
    /// Waiting goes on, and uses no attempt.
    Outage(ClusterError),
}

impl<'a> Follower<'a> {
    pub fn new(context: &'a TaskContext, live: Value) -> Result<Self, TaskError> {
        let object = ObjectRef::of(&live);
        let feed = Watches::follow(
            &context.scheduler,
            context.cluster()?,
            Scope::of(&object),
            Topic::Name(object.name.clone()),
        );
        Ok(Self { context, object, live, feed, pause: FIRST_PAUSE, read_at: Instant::now() + FIRST_PAUSE })
    }

    /// Waits for news. It is safe to cancel.
    pub async fn next(&mut self) -> Result<Seen, TaskError> {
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

    async fn read(&mut self) -> Result<Seen, TaskError> {
        let answer = self.context.cluster()?.get(&self.object).await;
        let asked = answer.as_ref().err().and_then(|error| error.retry_after).unwrap_or_default();
        self.pause = (self.pause * 2).max(asked).min(LONGEST_PAUSE);
        self.read_at = Instant::now() + self.pause;
        match answer {
            Ok(Some(live)) if uid(&live) == uid(&self.live) => {
                self.live = live;
                Ok(Seen::Changed)
            }
            Ok(_) => Ok(Seen::Gone),
            Err(error) if error.kind == ClusterErrorKind::Outage => Ok(Seen::Outage(error)),
            Err(error) => Err(TaskError::from(error).about(&self.object)),
        }
    }
}

/// Resource versions of one kind are integers that rise. For a server whose are not, any other
/// version is taken as news.
fn is_newer(a: &Value, b: &Value) -> bool {
    match (version(a).parse::<u128>(), version(b).parse::<u128>()) {
        (Ok(a), Ok(b)) => a > b,
        _ => version(a) != version(b),
    }
}

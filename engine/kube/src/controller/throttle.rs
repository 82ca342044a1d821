//! Keeps requests that are refused, or are costly to check, from using up the controller.
//!
//! A refusal is remembered, and the request is checked again only when something that it depends on has changed,
//! or after a pause that grows. Every check first keeps to small limits. The few requests that need more take
//! turns, so their memory does not add up and the others do not wait for them.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use phaseline::cluster::ClusterErrorKind;
use phaseline::store::StoreError;
use phaseline::{Engine, Error, InstanceId, Receipt, RefusalKind, Request};
use serde::Serialize;
use sha2::{Digest, Sha256};
use tokio::time::Instant;

use crate::sync::lock;

/// The first pause after a refusal, and the longest.
type Pauses = (Duration, Duration);
/// What the cluster or a server may soon make good, such as a missing Secret.
const AFTER_CIRCUMSTANCES: Pauses = (Duration::from_secs(10), Duration::from_secs(120));
/// A package that does not render. Only a chart's `lookup` can change that without an edit.
const AFTER_RENDERING: Pauses = (Duration::from_secs(60), Duration::from_secs(3600));
const AFTER_COSTLY_RENDERING: Pauses = (Duration::from_secs(600), Duration::from_secs(6 * 3600));

/// Which of an Instance's requests it is.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Purpose {
    Spec,
    PlanExecution,
    Uninstall,
    PlanRun(String),
}

#[derive(Default)]
pub struct Throttle {
    remembered: Mutex<BTreeMap<(InstanceId, Purpose), Remembered>>,
    /// It is held during a costly check, and has the time before which the next may not begin.
    turn: tokio::sync::Mutex<Option<Instant>>,
}

#[derive(Clone)]
struct Remembered {
    /// A digest of all that the request depends on.
    inputs: String,
    /// It is `None` while the request waits for its turn.
    refusal: Option<Error>,
    pause: Duration,
    until: Instant,
}

pub fn digest(inputs: &impl Serialize) -> String {
    hex::encode(Sha256::digest(serde_json::to_vec(inputs).unwrap_or_default()))
}

/// Whether the request was too costly to check without a turn, and should be submitted again shortly.
pub fn must_wait(error: &Error) -> bool {
    matches!(error, Error::Refused(refusal) if refusal.kind == RefusalKind::Costly)
}

impl Throttle {
    /// `inputs` is a [digest] of all that the request depends on.
    pub async fn submit(
        &self,
        engine: &Engine,
        key: (InstanceId, Purpose),
        inputs: String,
        request: Request,
    ) -> Result<Receipt, Error> {
        let earlier = self.remembered().get(&key).filter(|earlier| earlier.inputs == inputs).cloned();
        if let Some(Remembered { refusal: Some(refusal), until, .. }) = &earlier
            && Instant::now() < *until
        {
            return Err(refusal.clone());
        }
        let mut outcome = engine.submit(request.clone().within_small_limits()).await;
        let is_costly = outcome.as_ref().is_err_and(must_wait);
        if is_costly
            && let Ok(mut not_before) = self.turn.try_lock()
            && not_before.is_none_or(|time| time <= Instant::now())
        {
            let began_at = Instant::now();
            outcome = engine.submit(request.known_to_be_costly()).await;
            // Checks that come to nothing get half of one core at most.
            *not_before = outcome.is_err().then(|| Instant::now() + began_at.elapsed());
        }
        let (first, longest) = match &outcome {
            Err(Error::Refused(refusal)) if refusal.kind == RefusalKind::InvalidPackage => {
                if is_costly {
                    AFTER_COSTLY_RENDERING
                } else {
                    AFTER_RENDERING
                }
            }
            Err(Error::Refused(_) | Error::Store(StoreError::TooLarge(_))) => AFTER_CIRCUMSTANCES,
            Err(Error::Cluster(error))
                if matches!(error.kind, ClusterErrorKind::MayClear | ClusterErrorKind::Fatal) =>
            {
                AFTER_CIRCUMSTANCES
            }
            Ok(_) | Err(_) => {
                self.remembered().remove(&key);
                return outcome;
            }
        };
        let refusal = outcome.as_ref().err().filter(|error| !must_wait(error)).cloned();
        let last_pause = earlier.map_or(Duration::ZERO, |earlier| earlier.pause);
        let pause = if refusal.is_some() { (last_pause * 2).clamp(first, longest) } else { last_pause };
        self.remembered().insert(key, Remembered { inputs, refusal, pause, until: Instant::now() + pause });
        outcome
    }

    /// Whether the instance's spec waits for a turn which is not to be had now.
    pub fn is_queued(&self, id: &InstanceId) -> bool {
        let is_free =
            self.turn.try_lock().is_ok_and(|not_before| not_before.is_none_or(|time| time <= Instant::now()));
        !is_free
            && self
                .remembered()
                .get(&(id.clone(), Purpose::Spec))
                .is_some_and(|earlier| earlier.refusal.is_none())
    }

    /// Has the instance's spec checked within the small limits again, without waiting for a turn.
    pub fn leave_the_queue(&self, id: &InstanceId) {
        let key = (id.clone(), Purpose::Spec);
        let mut remembered = self.remembered();
        if remembered.get(&key).is_some_and(|earlier| earlier.refusal.is_none()) {
            remembered.remove(&key);
        }
    }

    pub fn forget(&self, id: &InstanceId) {
        self.remembered().retain(|(other, _), _| other != id);
    }

    pub fn forget_one(&self, key: &(InstanceId, Purpose)) {
        self.remembered().remove(key);
    }

    fn remembered(&self) -> MutexGuard<'_, BTreeMap<(InstanceId, Purpose), Remembered>> {
        lock(&self.remembered)
    }
}

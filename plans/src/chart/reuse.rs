//! Saves rendering a chart again from the same inputs: within a run, and between a request's check and its run.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::{Chart, Release, Rendering, Subject};
use crate::package;
use crate::problem::Problem;
use crate::sealed::SecretTexts;
use crate::template::{Lookup, Seed};

/// The rendering with which the latest request for a chart was checked, until a run takes it.
#[derive(Default)]
pub(super) struct Handover(Mutex<Option<Checked>>);

struct Checked {
    digest: String,
    seed: Seed,
    release: Release,
    rendering: Arc<Rendering>,
}

impl Handover {
    fn lock(&self) -> MutexGuard<'_, Option<Checked>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl std::fmt::Debug for Handover {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Handover")
    }
}

impl Chart {
    /// Renders the chart, unless the release still has the result of the same inputs.
    pub fn rendering(
        &self,
        subject: Subject,
        release: &Release,
        secret_texts: &SecretTexts,
    ) -> Result<Arc<Rendering>, Vec<Problem>> {
        let key = self.digest_of(subject);
        let mut cached = release.cache.lock();
        if let Some((_, rendering)) = cached.as_ref().filter(|(known, _)| *known == key) {
            return Ok(rendering.clone());
        }
        // A `lookup` may have found a value that came from a Secret, and that is stored sealed.
        let mut unsealed = release.clone();
        let outcome = unsealed.answers.values_mut().try_for_each(|answer| secret_texts.unseal_json(answer));
        outcome.map_err(|why| vec![Problem::new("values", None, why)])?;
        let rendering = Arc::new(self.attempt(subject, &unsealed).outcome?);
        *cached = Some((key, rendering.clone()));
        Ok(rendering)
    }

    /// Lets the release keep the result of an attempt with these inputs.
    pub fn remember(&self, subject: Subject, release: &Release, rendering: Arc<Rendering>) {
        let entry = (self.digest_of(subject), rendering);
        *release.cache.lock() = Some(entry);
    }

    fn digest_of(&self, Subject { id, values, seed }: Subject) -> String {
        let values = serde_json::to_string(values).unwrap_or_default();
        package::digest([self.package.digest(), &id.to_string(), &values, &seed.secret])
    }

    /// Keeps the rendering that a release has for the run that is about to start. That run has another time.
    pub fn hand_over(&self, subject: Subject, release: &Release) {
        let cached = release.cache.lock().clone().filter(|(_, rendering)| !rendering.has_read_the_time);
        *self.handover.lock() = cached.map(|(digest, rendering)| Checked {
            digest,
            seed: subject.seed.clone(),
            release: release.clone(),
            rendering,
        });
    }

    /// Takes the rendering that was handed over, if it was made for this subject.
    pub fn take_handover(&self, subject: Subject) -> Option<HandedOver> {
        let is_for_it = |it: &mut Checked| it.seed == *subject.seed && it.digest == self.digest_of(subject);
        self.handover.lock().take_if(is_for_it).map(HandedOver)
    }
}

/// A rendering that stands only if the cluster still says what it said then.
pub struct HandedOver(Checked);

impl HandedOver {
    pub fn questions(&self) -> Vec<Lookup> {
        self.0.release.answers.keys().cloned().collect()
    }

    /// The rendering, if this release differs from its own in nothing but the time.
    pub fn for_release(self, release: &Release) -> Option<Arc<Rendering>> {
        let Checked { release: own, rendering, .. } = self.0;
        (Release { time: release.time, ..own } == *release).then_some(rendering)
    }
}

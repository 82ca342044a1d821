//! An actor's last committed state, as others see it.

use phaseline_plans::instance::Instance;

use crate::base::error::Error;
use crate::base::sync::publisher::{Publisher, Subscriber};

/// It holds `None` if the actor has no instance, and an error if the actor has given up.
#[derive(Clone)]
pub(crate) struct View(pub(super) Subscriber<Result<Option<Instance>, Error>>);

impl View {
    /// A view that will never change.
    pub fn of(instance: &Instance) -> Self {
        Self(Publisher::new(Ok(Some(instance.clone()))).listen())
    }

    pub fn latest(&self) -> Option<Instance> {
        self.0.get().ok()?
    }

    /// Waits until `test` finds something. It fails if the actor ends first.
    pub async fn until<T>(&mut self, test: impl Fn(Option<&Instance>) -> Option<T>) -> Result<T, Error> {
        loop {
            if let Some(found) = test(self.0.look()?.as_ref()) {
                return Ok(found);
            }
            if !self.0.changed().await {
                return Err(Error::Stopped);
            }
        }
    }
}

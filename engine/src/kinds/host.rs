//! What a task needs of whoever runs it. The scheduler implements both traits.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use futures::future::BoxFuture;
use phaseline_plans::instance::{Instance, Note, Refusal, Request};
use phaseline_plans::names::InstanceId;
use phaseline_plans::run::Report;
use phaseline_plans::spec::Spec;

use super::TaskError;
use crate::base::error::Error;
use crate::base::request::Completion;

/// An attempt's line to its own instance.
#[async_trait]
pub(crate) trait Supervisor: Send + Sync {
    /// The instance as it was last committed.
    fn latest(&self) -> Option<Instance>;

    fn report(&self, report: Report);

    /// Sends a note that will be stored no later than the attempt's result.
    fn tell(&self, note: Note);

    /// Returns once the note is on disk.
    async fn commit(&self, note: Note) -> Result<(), TaskError>;

    /// Returns when the attempt counts as working. Only so many may at once.
    async fn acquire_worker(&self);

    fn release_worker(&self);
}

/// An attempt's line to other instances.
#[async_trait]
pub(crate) trait Family: Send + Sync {
    /// An instance as it was last committed.
    async fn snapshot(&self, id: &InstanceId) -> Result<Option<Instance>, Error>;

    /// By number: the revisions from which an instance's objects have come.
    async fn applied_specs(&self, instance: &Instance) -> Result<BTreeMap<u64, Arc<Spec>>, Error>;

    /// The instances of a namespace.
    async fn instances_in(&self, namespace: &str) -> Result<Vec<InstanceId>, Error>;

    /// Hands an instance a request. One that has a key also sets the instance going.
    async fn ask(&self, id: &InstanceId, request: Request) -> Result<Result<Asked, Refusal>, Error>;

    /// Sets an instance going, and gives it once it passes the test; `None` if it has gone.
    async fn run_until(
        &self,
        id: &InstanceId,
        test: for<'a> fn(&'a Instance) -> bool,
    ) -> Result<Option<Instance>, Error>;
}

/// A request that another instance has recorded.
pub(crate) struct Asked {
    pub instance: InstanceId,
    /// The plans that it waits for.
    pub plans: Vec<String>,
    pub outcome: BoxFuture<'static, Result<Completion, Error>>,
}

//! Lets a task read other instances and hand them requests, as a parent does with its children.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use futures::FutureExt;
use phaseline_plans::instance::{Instance, Refusal, Request};
use phaseline_plans::names::InstanceId;
use phaseline_plans::spec::Spec;
use phaseline_store::Table;

use super::{Answer, Expectation, Receipt, Scheduler, Submission};
use crate::base::error::Error;
use crate::kinds::{Asked, Family};

#[async_trait]
impl Family for Arc<Scheduler> {
    async fn snapshot(&self, id: &InstanceId) -> Result<Option<Instance>, Error> {
        Ok(Scheduler::snapshot(self, id).await?)
    }

    async fn applied_specs(&self, instance: &Instance) -> Result<BTreeMap<u64, Arc<Spec>>, Error> {
        Ok(Scheduler::applied_specs(self, instance).await?)
    }

    async fn instances_in(&self, namespace: &str) -> Result<Vec<InstanceId>, Error> {
        Ok(self.repository.instances(Table::Instance, Some(namespace)).await?)
    }

    async fn ask(&self, id: &InstanceId, request: Request) -> Result<Result<Asked, Refusal>, Error> {
        let submission = Submission { drive: request.key.is_some(), request, expects: Expectation::Anything };
        let _no_gc = self.locks.packages.read().await;
        match self.admit(id, submission).await? {
            Answer::Accepted(accepted) => {
                let receipt = Receipt::new(self, accepted, false);
                Ok(Ok(Asked {
                    instance: id.clone(),
                    plans: receipt.plans().to_vec(),
                    outcome: receipt.wait().boxed(),
                }))
            }
            Answer::Refused(refusal) => Ok(Err(refusal)),
            // A submission that expects anything is never stale.
            Answer::Stale => Err(Error::Stopped),
        }
    }

    async fn run_until(
        &self,
        id: &InstanceId,
        test: for<'a> fn(&'a Instance) -> bool,
    ) -> Result<Option<Instance>, Error> {
        let mut view = self.drive(id).await?;
        view.until(|instance| instance.is_none_or(test).then(|| instance.cloned())).await
    }
}

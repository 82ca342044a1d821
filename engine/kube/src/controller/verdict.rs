//! What one reconcile has found out about an Instance's spec, for its status to show.

use phaseline::cluster::ClusterErrorKind;
use phaseline::store::StoreError;
use phaseline::{Error, InstanceId, Receipt, Refusal, RefusalKind, Request};
use serde_json::Value;

use super::Context;
use super::conditions::{ConditionReason, Reason};
use super::requests::BY;
use super::throttle::{self, Purpose};

#[derive(Default)]
pub struct Verdict {
    /// Why the spec is not in force.
    pub not_accepted: Option<ConditionReason>,
    /// The entry of `planStatus` that shows a broken template.
    pub broken_plan: Option<(String, Value)>,
    /// Values in the spec whose parameters an upgrade has dropped, as KUDO tolerates.
    pub ignored_parameters: Vec<String>,
    /// The key of the request that `spec.planExecution` has under way.
    pub trigger: Option<String>,
    /// The revision that the spec has come to.
    pub accepted_revision: Option<u64>,
    pub has_a_source: bool,
    /// The store's instance of this name is somebody else's, so the Instance must neither show nor change it.
    pub is_managed_by_another: bool,
}

impl Verdict {
    /// The first reason stands.
    pub fn refuse(&mut self, reason: Reason, message: impl ToString) {
        self.not_accepted.get_or_insert_with(|| ConditionReason::new(reason, message));
    }

    /// Submits a request that the spec calls for, and [notes](Self::note) a refusal.
    pub async fn submit(
        &mut self,
        context: &Context,
        key: (InstanceId, Purpose),
        inputs: String,
        request: Request,
    ) -> Result<Option<Refusal>, Error> {
        self.note(context.throttle.submit(&context.engine, key, inputs, request.by(BY)).await)
    }

    /// If a request was refused, this notes and gives the refusal.
    pub fn note(&mut self, outcome: Result<Receipt, Error>) -> Result<Option<Refusal>, Error> {
        match outcome {
            Ok(_) => Ok(None),
            Err(error) if throttle::must_wait(&error) => Err(error),
            Err(Error::Refused(refusal)) => {
                let reason = match refusal.kind {
                    RefusalKind::NoPackage if !self.has_a_source => Reason::OperatorVersionMissing,
                    RefusalKind::Unavailable => Reason::SourceUnavailable,
                    RefusalKind::NoSecret => Reason::SecretMissing,
                    _ => Reason::Refused,
                };
                self.refuse(reason, &refusal);
                Ok(Some(refusal))
            }
            Err(Error::Store(error @ StoreError::TooLarge(_))) => {
                self.refuse(Reason::Refused, error);
                Ok(None)
            }
            // Such as a `lookup` that the account may not make.
            Err(Error::Cluster(error))
                if matches!(error.kind, ClusterErrorKind::MayClear | ClusterErrorKind::Fatal) =>
            {
                self.refuse(Reason::ClusterRefused, error);
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }
}

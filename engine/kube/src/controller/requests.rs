//! How the controller speaks to the engine, and what came of an Instance's spec.

use phaseline::status::InstanceStatus;
use phaseline::store::StoreError;
use phaseline::{Engine, Error, InstanceId, Receipt, Refusal, RefusalKind, Request};
use serde_json::Value;

use super::conditions::{ConditionReason, Reason};

/// What came of the spec.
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
}

impl Verdict {
    /// The first reason stands.
    pub fn refuse(&mut self, reason: Reason, message: impl ToString) {
        self.not_accepted.get_or_insert_with(|| ConditionReason::new(reason, message));
    }

    /// Submits a request that the spec calls for. If it is refused, this notes and gives the refusal.
    pub async fn submit(&mut self, engine: &Engine, request: Request) -> Result<Option<Refusal>, Error> {
        match submit(engine, request).await {
            Ok(_) => Ok(None),
            Err(Error::Refused(refusal)) => {
                let is_missing = refusal.kind == RefusalKind::NoPackage;
                self.refuse(
                    if is_missing { Reason::OperatorVersionMissing } else { Reason::Refused },
                    &refusal,
                );
                Ok(Some(refusal))
            }
            Err(Error::Store(error @ StoreError::TooLarge(_))) => {
                self.refuse(Reason::Refused, error);
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }
}

/// Every request of the controller's goes through here.
pub async fn submit(engine: &Engine, request: Request) -> Result<Receipt, Error> {
    engine.submit(request.by("controller")).await
}

/// The instance's status, if the engine knows it.
pub async fn recorded(engine: &Engine, id: &InstanceId) -> Result<Option<InstanceStatus>, Error> {
    match engine.status(id).await {
        Err(Error::Refused(refusal)) if refusal.kind == RefusalKind::NoInstance => Ok(None),
        status => status.map(Some),
    }
}

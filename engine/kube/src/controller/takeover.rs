//! Takes over an Instance that somebody else has looked after: KUDO, another share, or a controller
//! whose store is lost. All that is known of their work is the status that they wrote.
//!
//! Adoption runs no plan, so it must not pass unfinished work off as done. An unfinished `deploy` is run
//! as part of the adoption. Any other plan that a change called for is *inherited*: it is listed in
//! `status.inheritedPlans`, and keeps the Instance from being ready until it has completed here.

use std::time::Duration;

use phaseline::cluster::ClusterError;
use phaseline::status::{InstanceStatus, PlanOutline, RunSummary};
use phaseline::{Engine, Error, InstanceId, Request, State, Status};
use serde_json::{Value, json};

use super::conditions::ConditionReason;
use super::json::{entries, items, text};
use super::requests::{recorded, submit};
use super::resource::Resource;
use super::{Context, plan_status, spec};

const DEPLOY: &str = "deploy";
const UPDATE: &str = "update";
const UPGRADE: &str = "upgrade";
/// How long one reconcile waits for a stale record to go.
const FORGET_WITHIN: Duration = Duration::from_secs(30);

/// How to install an Instance that the engine does not know. The default is a plain install.
#[derive(Default)]
pub struct Takeover {
    pub adopts: bool,
    redeploys: bool,
    takes_ownership: bool,
    /// In the order in which they are to run.
    inherited_plans: Vec<String>,
    /// Plans such as `backup` that were cut short. They run again, and have no bearing on readiness.
    pub named_plans: Vec<String>,
}

impl Takeover {
    /// `version` is the spec of the OperatorVersion that the Instance names.
    pub fn of(resource: &Resource, version: &Value) -> Self {
        let status = &resource.live["status"];
        let plans = plan_status::inherited(status);
        let has_completed = plans.values().any(|plan| plan["status"] == "COMPLETE");
        if !has_completed && !status["instanceUid"].is_string() {
            // KUDO's first deploy may have left objects, which bear no marks.
            let takes_ownership = plans.values().any(|plan| plan["status"] != "NEVER_RUN");
            let adopts = resource.asks("adopt");
            return Self { adopts, redeploys: adopts, takes_ownership, ..Self::default() };
        }

        let has_plan = |name: &str| entries(&version["plans"]).any(|(own, _)| own == name);
        let mut takeover = Self { adopts: true, ..Self::default() };
        let mut unfinished = failed_plans(status, version);
        unfinished.extend(listed_plans(resource).map(str::to_owned));
        for (name, plan) in &plans {
            if !["PENDING", "IN_PROGRESS", "ERROR"].contains(&text(&plan["status"])) {
                continue;
            }
            if applies_changes(version, name) {
                unfinished.push(name.clone());
            } else if has_plan(name) && resource.requested_plan() != name {
                takeover.named_plans.push(name.clone());
            }
        }
        // The spec may have been edited since the last controller put it in force.
        let accepted = &status["acceptedGeneration"];
        if !accepted.is_null() && accepted != resource.generation() {
            if status["acceptedOperatorVersion"] != spec::package_name(resource) {
                unfinished.push(UPGRADE.into());
            }
            unfinished.push(DEPLOY.into());
        }
        unfinished.retain(|name| has_plan(name));
        let has_not_converged = status["state"].is_string() && status["state"] != json!(State::Converged);
        if has_not_converged && unfinished.is_empty() {
            unfinished.push(DEPLOY.into());
        }
        unfinished.sort_by_key(|name| (name != UPGRADE, name.clone()));
        unfinished.dedup();
        // The adoption's own deploy comes first, and must not overtake an upgrade's migration.
        takeover.redeploys = unfinished.first().is_some_and(|first| first != UPGRADE)
            && unfinished.iter().any(|name| name == DEPLOY);
        if takeover.redeploys {
            unfinished.retain(|name| name != DEPLOY);
        }
        // What a source has given is not known, so only `deploy` can show that the cluster has it.
        takeover.redeploys |=
            resource.source().is_some() && unfinished.first().is_none_or(|first| first != UPGRADE);
        takeover.inherited_plans = unfinished;
        takeover
    }

    /// Adds the takeover to the install. The inherited plans are written down first, so that a crash
    /// after the install cannot lose them.
    pub async fn prepare(
        &self,
        resource: &mut Resource<'_>,
        account: Option<&str>,
        mut request: Request,
    ) -> Result<Request, ClusterError> {
        if self.takes_ownership {
            request = request.take_ownership(true);
        }
        if !self.adopts {
            return Ok(request);
        }
        if !self.inherited_plans.is_empty() {
            resource.set_status_field("inheritedPlans", json!(self.inherited_plans)).await?;
        }
        if let Some(uid) = resource.live["status"]["instanceUid"].as_str() {
            request = request.key(succession_key(uid));
        }
        // The annotation may still be there at a later move, which must keep the passwords.
        let regenerates = resource.asks("regenerate") && !resource.has_generated_values(account).await?;
        Ok(request.adopt(true).redeploy(self.redeploys).regenerate(regenerates))
    }

    /// The note of the Event.
    pub fn note(&self) -> &'static str {
        if self.redeploys || !self.inherited_plans.is_empty() {
            "it was deployed already, so only what is unfinished runs"
        } else {
            "it was deployed already, so no plan runs"
        }
    }
}

/// Whether an install, an update or an upgrade can call for this plan.
fn applies_changes(version: &Value, plan: &str) -> bool {
    [DEPLOY, UPDATE, UPGRADE].contains(&plan)
        || items(&version["parameters"]).iter().any(|parameter| parameter["trigger"] == plan)
}

/// The plans that stood failed. KUDO does not list them, so there it is the latest change, if that failed.
fn failed_plans(status: &Value, version: &Value) -> Vec<String> {
    if status["state"].is_string() {
        return items(&status["failedPlans"]).iter().map(|name| text(name).to_owned()).collect();
    }
    let plans = plan_status::inherited(status);
    let changes = plans.iter().filter(|(name, _)| applies_changes(version, name));
    match changes.max_by_key(|(_, plan)| text(&plan["lastUpdatedTimestamp"])) {
        Some((name, plan)) if plan["status"] == "FATAL_ERROR" => vec![name.clone()],
        _ => Vec::new(),
    }
}

fn listed_plans<'a>(resource: &'a Resource) -> impl Iterator<Item = &'a str> {
    items(&resource.live["status"]["inheritedPlans"]).iter().map(text)
}

/// Triggers the first of the inherited plans, once. The next follows when that has left the list.
pub async fn start_inherited_plan(engine: &Engine, resource: &Resource<'_>) -> Result<(), Error> {
    let Some(plan) = listed_plans(resource).next() else { return Ok(()) };
    if resource.requested_plan() == plan {
        return Ok(());
    }
    let request = Request::trigger(resource.id.clone(), plan).key(format!("inherited/{plan}/"));
    match submit(engine, request).await {
        // A later version may lack the plan, which then leaves the list.
        Ok(_) | Err(Error::Refused(_)) => Ok(()),
        Err(error) => Err(error),
    }
}

/// The inherited plans that have yet to complete, each with how it stands.
pub fn unfinished_plans(
    resource: &Resource,
    status: &InstanceStatus,
    plans: &[PlanOutline],
    history: &[RunSummary],
) -> Vec<(String, ConditionReason)> {
    let mut unfinished = Vec::new();
    for name in listed_plans(resource).filter(|name| plans.iter().any(|plan| plan.name == *name)) {
        let current = status.run.as_ref().filter(|run| run.plan == name);
        let earlier = history.iter().rfind(|run| run.plan == name);
        let (outcome, message) = match (current, earlier) {
            (Some(run), _) => (run.status, run.message.as_deref()),
            (None, Some(run)) => (run.status, run.message.as_deref()),
            (None, None) => (Status::Pending, None),
        };
        if outcome != Status::Complete {
            unfinished.push((name.to_owned(), ConditionReason::of_plan(name, outcome, message)));
        }
    }
    unfinished
}

/// The `deploy` that a new Instance runs if the engine already has a record of its name. If that record is of an
/// earlier Instance, Kubernetes has collected its objects, and `force` cancels any plan that it was running.
pub fn first_deploy(resource: &Resource, status: &InstanceStatus) -> Request {
    let was_an_instances = status.managed_by.as_deref() == Some("controller");
    Request::trigger(resource.id.clone(), DEPLOY).force(was_an_instances).key(resource.uid())
}

/// Why that `deploy` keeps the Instance from being ready. As a named plan it has no bearing on the instance's state.
pub async fn unfinished_first_deploy(
    engine: &Engine,
    resource: &Resource<'_>,
    history: &[RunSummary],
) -> Result<Option<ConditionReason>, Error> {
    let Some(receipt) = engine.receipt(&resource.id, resource.uid()).await? else { return Ok(None) };
    let latest = history.iter().rfind(|run| run.plan == DEPLOY).filter(|run| run.status != Status::Complete);
    Ok(match receipt.outcome() {
        None => Some(ConditionReason::of_plan(DEPLOY, Status::Pending, None)),
        Some(Ok(_)) => None,
        Some(Err(_)) => {
            latest.map(|run| ConditionReason::of_plan(DEPLOY, run.status, run.message.as_deref()))
        }
    })
}

/// The key of the install that takes over from the instance with this UID.
fn succession_key(uid: &str) -> String {
    format!("succeeds/{uid}/")
}

/// Whether another share has looked after the Instance since this engine last did. The objects then bear
/// that share's UID, and what this engine remembers is out of date.
pub async fn is_stale(
    engine: &Engine,
    resource: &Resource<'_>,
    status: &InstanceStatus,
) -> Result<bool, Error> {
    match resource.live["status"]["instanceUid"].as_str() {
        // Just after a takeover, the status still shows the predecessor's UID.
        Some(uid) if uid != status.uid => {
            Ok(engine.receipt(&resource.id, &succession_key(uid)).await?.is_none())
        }
        _ => Ok(false),
    }
}

/// Whether the record of this instance's topmost ancestor [is stale](is_stale).
pub async fn has_stale_root(context: &Context, member: &InstanceStatus) -> Result<bool, Error> {
    let mut root = member.clone();
    while let Some(parent) = &root.parent {
        let parent = InstanceId::new(&root.namespace, parent);
        let Some(status) = recorded(&context.engine, &parent).await? else { return Ok(false) };
        root = status;
    }
    let id = InstanceId::new(&root.namespace, &root.instance);
    match Resource::get(&context.controller.cluster, &id).await? {
        Some(resource) => is_stale(&context.engine, &resource, &root).await,
        None => Ok(false),
    }
}

/// Drops a stale record and leaves the objects, so that the Instance can be adopted again.
pub async fn forget(engine: &Engine, id: &InstanceId) -> Result<(), Error> {
    let receipt = submit(engine, Request::uninstall(id.clone()).keep_objects(true).force(true)).await?;
    match tokio::time::timeout(FORGET_WITHIN, receipt.wait()).await {
        Ok(outcome) => outcome.map(drop),
        Err(_) => Ok(()),
    }
}

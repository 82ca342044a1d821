//! What a request would do, and what others have done to an instance's objects.
//!
//! A preview is the real scheduler at work on a copy of the state, with every write to the cluster
//! made as a dry run. It takes each object to become healthy, and each task that it cannot preview to
//! complete. Its warnings say what it cannot know.

mod cluster;
mod store;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use phaseline_plans::instance::{Cause, Instance, Work};
use phaseline_plans::names::{InstanceId, ObjectRef};
use phaseline_plans::run::Status;
use phaseline_plans::secrets::Secrets;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::cluster::DryCluster;
use self::store::CopyOnRead;
pub use super::drift::{Drift, Drifted};
use crate::base::error::Error;
use crate::base::notice::{News, Notice, Notices};
use crate::base::request::Request;
use crate::scheduler::{Scheduler, Settings};

/// The result of [`Engine::preview`](crate::Engine::preview). Its JSON is a promise.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Preview {
    /// The plans that would run, in the whole tree, in the order in which they would start.
    pub runs: Vec<Foreseen>,
    /// The objects that would change.
    pub changes: Vec<Difference>,
    /// What an uninstall or a prune would keep.
    pub kept: Vec<ObjectRef>,
    /// The objects that no task would render any more, and that would stay until they are pruned.
    pub leftover_objects: Vec<ObjectRef>,
    /// The children that would stay so.
    pub leftover_children: Vec<String>,
    /// What the request and its tasks would warn of.
    pub warnings: Vec<String>,
    /// Why the request would not complete, if the preview has met a reason. It ends there.
    pub failure: Option<String>,
}

/// A run in a [`Preview`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Foreseen {
    /// The instance that would run it.
    pub instance: String,
    /// The plan's name.
    pub plan: String,
    /// Why. It names parameters, and never their values.
    pub reason: String,
}

/// An object before and after, without status and bookkeeping, and with a Secret's data hidden.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Difference {
    /// The instance whose object it is.
    pub instance: String,
    /// The object.
    #[serde(flatten)]
    pub object: ObjectRef,
    /// What would be done to it.
    pub action: Action,
    /// Whether its pods would be replaced.
    pub restarts: bool,
    /// As it is.
    pub before: Option<Value>,
    /// As it would be.
    pub after: Option<Value>,
}

/// What a request would do to an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Action {
    /// It is not there yet.
    Create,
    /// It is changed in place.
    Change,
    /// It is deleted and made again, as a Job that is repeated.
    Replace,
    /// It goes.
    Delete,
}

pub(crate) async fn of(scheduler: &Scheduler, request: Request) -> Result<Preview, Error> {
    let settings = &scheduler.settings;
    let cluster = settings.cluster.clone().map(|real| Arc::new(DryCluster::new(real)));
    let copy = Scheduler::start(Settings {
        store: Arc::new(CopyOnRead::new(settings.store.clone())),
        cluster: cluster.clone().map(|cluster| cluster as _),
        owner_of: None,
        history_limit: usize::MAX,
        previews: true,
        ..settings.clone()
    });
    let mut notices = Notices::new(copy.broadcasts.notices.subscribe());
    let receipt = super::submit(&copy, request.deferred(false)).await?;
    let mut preview = Preview { warnings: receipt.warnings().to_vec(), ..Preview::default() };
    let mut ids = BTreeSet::from([receipt.instance().clone()]);
    let mut started = Vec::new();
    let mut take = |notice: Notice| match &notice.news {
        News::Warning(text) => preview.warnings.push(format!("{}: {text}", notice.instance.name)),
        News::Transition { status: Status::InProgress, .. } if notice.path.len() == 1 => started.push(notice),
        _ => {}
    };
    let mut ended = std::pin::pin!(receipt.wait());
    let outcome = loop {
        tokio::select! {
            biased;
            Some(notice) = notices.next() => take(notice),
            outcome = &mut ended => break outcome,
        }
    };
    copy.spawner.shut_down().await;
    while let Some(notice) = notices.try_next() {
        take(notice);
    }
    match outcome {
        Ok(completion) => preview.kept = completion.kept,
        Err(error @ (Error::Failed { .. } | Error::Cancelled { .. } | Error::Held { .. })) => {
            preview.failure = Some(error.to_string());
        }
        Err(error) => return Err(error),
    }
    for notice in started.into_iter().filter(|notice| notice.path != [Work::Remedy.to_string()]) {
        preview.runs.push(foresee(scheduler, &copy, &notice).await?);
        ids.insert(notice.instance);
    }
    for id in &ids {
        if let Some(Instance { head, inventory, .. }) = copy.snapshot(id).await? {
            preview
                .leftover_objects
                .extend(inventory.notable().filter(|it| it.leftover).map(|it| it.object.clone()));
            preview.leftover_children.extend(head.dropped_children(head.spec()));
        }
    }
    preview.changes = cluster.map(|cluster| cluster.differences()).unwrap_or_default();
    let secrets = secrets(scheduler, &ids).await?;
    for shown in
        preview.changes.iter_mut().flat_map(|change| [&mut change.before, &mut change.after]).flatten()
    {
        secrets.hide_in_json(shown);
    }
    Ok(preview)
}

/// The secret outputs of these instances and of their ancestors, who may have handed them down.
async fn secrets(scheduler: &Scheduler, ids: &BTreeSet<InstanceId>) -> Result<Secrets, Error> {
    let mut all = BTreeMap::new();
    let mut open = Vec::from_iter(ids.iter().cloned());
    while let Some(id) = open.pop() {
        if !all.contains_key(&id)
            && let Some(instance) = scheduler.snapshot(&id).await?
        {
            open.extend(instance.head.parent().map(|parent| id.sibling(parent)));
            all.insert(id, instance);
        }
    }
    Ok(Secrets::of(all.values().flat_map(|it| it.secret_outputs().chain(it.secret_outputs_in_objects()))))
}

/// Describes a run that has started in the copy.
async fn foresee(original: &Scheduler, copy: &Scheduler, start: &Notice) -> Result<Foreseen, Error> {
    let id = &start.instance;
    let before = original.snapshot(id).await?;
    let after = copy.snapshot(id).await?;
    let history = match &after {
        Some(instance) => copy.history(instance).await?,
        None => Vec::new(),
    };
    let cause = history.iter().find(|row| row.id == start.run).map(|row| row.cause);
    let plan = start.path.first().cloned().unwrap_or_default();
    Ok(Foreseen {
        instance: id.name.clone(),
        reason: reason(&plan, cause, before.as_ref(), after.as_ref()),
        plan,
    })
}

/// `cause` is absent for the engine's own plans, which are in no history.
fn reason(plan: &str, cause: Option<Cause>, before: Option<&Instance>, after: Option<&Instance>) -> String {
    let Some(after) = after.map(|instance| instance.head.spec()) else {
        return "the instance is removed".into();
    };
    let Some(before) = before.map(|instance| instance.head.spec()) else {
        return format!("{} is installed", after.operator().listing);
    };
    let from = &before.operator().listing;
    let to = &after.operator().listing;
    let settings = before.settings();
    let fallback = after.operator().update_plan();
    let changed = after.triggers_since(&settings);
    let triggers = changed
        .iter()
        .filter(|(_, trigger)| cause == Some(Cause::Install) || trigger.unwrap_or(fallback) == plan);
    let names: Vec<_> = triggers.map(|(name, _)| &**name).collect();
    let values = (!names.is_empty())
        .then(|| format!("{} change{}", names.join(", "), if names.len() == 1 { "s" } else { "" }));
    let owes = plan == after.operator().upgrade_plan();
    let version = (before.tree != after.tree && (owes || values.is_none())).then(|| match from.is(to) {
        true => "its package or one of its children has other content".into(),
        false => format!("{} becomes {}", from.release(), to.release()),
    });
    let reasons: Vec<_> = version.into_iter().chain(values).collect();
    match cause {
        None if plan == Work::Prune.to_string() => "what is left over is removed".into(),
        None if plan == Work::Adopt.to_string() => "what is in the cluster is taken over".into(),
        None if plan == Work::MoveChildren.to_string() => "the other plans do not reach every child".into(),
        None if plan == after.operator().follow.name => "another instance moves first".into(),
        Some(Cause::Rollback) if plan == "undo" => {
            "steps with `undo` have started since that revision".into()
        }
        Some(Cause::Rollback) if from.is(to) => "the instance goes back to an earlier revision".into(),
        Some(Cause::Rollback) => format!("{} goes back to {}", from.release(), to.release()),
        Some(Cause::Trigger) => "it is asked for by name".into(),
        Some(Cause::Uninstall) => "the instance is removed".into(),
        _ if reasons.is_empty() && before.seed != after.seed => "the generated values are made anew".into(),
        _ if reasons.is_empty() => "an earlier request called for it".into(),
        _ => reasons.join(", and "),
    }
}

//! The copy of an engine on which previews run.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use phaseline_plans::instance::{Cause, Instance, Work};
use phaseline_plans::names::InstanceId;
use phaseline_plans::run::Status;
use phaseline_plans::secrets::Secrets;

use super::cluster::DryCluster;
use super::store::CopyOnRead;
use super::{Foreseen, Preview};
use crate::base::error::Error;
use crate::base::notice::{News, Notice, Notices};
use crate::objects::secret_values;
use crate::scheduler::{Handle, Receipt, Scheduler, Settings};

pub(crate) struct Sandbox {
    pub copy: Handle,
    cluster: Option<Arc<DryCluster>>,
}

impl Sandbox {
    pub fn new(original: &Scheduler) -> Self {
        let settings = &original.settings;
        let cluster = settings.cluster.clone().map(|real| Arc::new(DryCluster::new(real)));
        let copy = Scheduler::start(Settings {
            store: Arc::new(CopyOnRead::new(settings.store.clone())),
            cluster: cluster.clone().map(|cluster| cluster as _),
            owner_of: None,
            history_limit: usize::MAX,
            is_dry_run: true,
            ..settings.clone()
        });
        Self { copy, cluster }
    }

    /// Describes what one request leads to. `recording` hands it to the copy.
    pub async fn describe(
        &self,
        original: &Scheduler,
        recording: impl Future<Output = Result<Receipt, Error>>,
    ) -> Result<Preview, Error> {
        let copy = &self.copy;
        let mut notices = Notices::new(copy.broadcasts.notices.subscribe());
        let receipt = recording.await?;
        let root = receipt.instance().clone();
        let mut preview = Preview { warnings: receipt.warnings().to_vec(), ..Preview::default() };
        let mut started = Vec::new();
        let mut take = |notice: Notice| match &notice.news {
            _ if notice.instance.namespace != root.namespace => {}
            News::Warning(text) => preview.warnings.push(format!("{}: {text}", notice.instance.name)),
            News::Transition { status: Status::InProgress, .. } if notice.path.len() == 1 => {
                started.push(notice)
            }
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
        while let Some(notice) = notices.try_next() {
            take(notice);
        }
        preview.changes = self.cluster.as_ref().map(|cluster| cluster.take_differences()).unwrap_or_default();
        match outcome {
            Ok(completion) => preview.kept = completion.kept,
            Err(error @ (Error::Failed { .. } | Error::Cancelled { .. } | Error::Held { .. })) => {
                preview.failure = Some(error.to_string());
            }
            Err(error) => return Err(error),
        }

        let mut ids = BTreeSet::from([root]);
        for notice in started.into_iter().filter(|notice| notice.path != [Work::Remedy.to_string()]) {
            preview.runs.push(foresee(original, copy, &notice).await?);
            ids.insert(notice.instance);
        }
        for id in &ids {
            if let Some(Instance { head, inventory, .. }) = copy.snapshot(id).await? {
                let leftovers = inventory.notable().filter(|entry| entry.leftover);
                preview.leftover_objects.extend(leftovers.map(|entry| entry.object.clone()));
                preview.leftover_children.extend(head.dropped_children(head.spec()));
            }
        }
        let secrets = secrets(original, copy, &ids).await?;
        for change in &mut preview.changes {
            secrets.hide_in_pair(&mut change.before, &mut change.after);
        }
        Ok(preview)
    }
}

/// The secret outputs of these instances and of their ancestors, who may have handed them down, and the values
/// that they take from Secrets, now or after the request.
async fn secrets(
    original: &Scheduler,
    copy: &Scheduler,
    ids: &BTreeSet<InstanceId>,
) -> Result<Secrets, Error> {
    let mut all = BTreeMap::new();
    let mut open = Vec::from_iter(ids.iter().cloned());
    while let Some(id) = open.pop() {
        if !all.contains_key(&id)
            && let Some(instance) = original.snapshot(&id).await?
        {
            open.extend(instance.head.parent().map(|parent| id.sibling(parent)));
            all.insert(id, instance);
        }
    }
    let mut secrets = secret_values::to_hide(all.values());
    for id in ids {
        for instance in all.get(id).cloned().into_iter().chain(copy.snapshot(id).await?) {
            if let Some(cluster) = copy.cluster_of(&instance) {
                secret_values::read_in_order_to_hide(&*cluster, &instance).await;
            }
            secrets = secrets.and([&instance.head.spec().secret_texts]);
        }
    }
    Ok(secrets)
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
        Some(Cause::Schedule) => "its schedule calls for it".into(),
        Some(Cause::Trigger) => "it is asked for by name".into(),
        Some(Cause::Uninstall) => "the instance is removed".into(),
        _ if reasons.is_empty() && before.seed != after.seed => "the generated values are made anew".into(),
        _ if reasons.is_empty() => "an earlier request called for it".into(),
        _ => reasons.join(", and "),
    }
}

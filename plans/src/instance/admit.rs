//! Admission: checks a request against the instance, records it, and says why if it is refused.

use std::sync::Arc;

use super::agenda::{Agenda, Caller};
use super::{
    Action, Adoption, AlertKind, Cause, Chore, Delta, Goal, Head, Inheritance, Instance, Life, Origin,
    Outcome, Purpose, Receipt, Refusal, Request, Revision, Role, Timing, Work,
};
use crate::names::{InstanceId, check_label};
use crate::operator::{Operator, UPGRADE};
use crate::params::Values;
use crate::spec::{Edit, Spec, Tree};
use crate::template::Seed;
use crate::time::Time;
use crate::unattended::{DriftPolicy, Unattended};
use crate::version::{Policy, PolicyEdit};

pub struct Admitted {
    pub instance: Instance,
    /// `None` if the request has no key and found nothing to do, in which case nothing need be stored.
    pub receipt: Option<u64>,
}

/// Two independent random texts, in case a request needs them. The UID is public and the secret is not.
#[derive(Default)]
pub struct Entropy {
    pub uid: String,
    pub secret: String,
}

/// Decides on a request. On a refusal, `delta` is as it was: every check comes before the first change.
pub fn admit(
    before: Option<&Instance>,
    id: &InstanceId,
    entropy: &Entropy,
    request: &Request,
    now: Time,
    delta: &mut Delta,
) -> Result<Admitted, Refusal> {
    let new_seed = request.new_seed.clone().unwrap_or_else(|| Seed::new(entropy.secret.clone(), now));
    let mut instance = match before {
        Some(instance) => instance.clone(),
        None => create(id, &entropy.uid, &new_seed, request, now)?,
    };
    instance.learn(&request.secret_texts);
    if let Action::Chore(chore) = &request.action {
        do_chore(&mut instance, chore, now, delta);
        return Ok(Admitted { instance, receipt: None });
    }
    let number = match earlier_receipt(&instance, request)? {
        Some(earlier) if !is_asked_anew(&instance, earlier, request) => {
            return Ok(Admitted { receipt: Some(earlier.number), instance });
        }
        Some(earlier) => earlier.number,
        None => instance.head.next_receipt,
    };
    check_origin(&instance.head, request)?;

    check_policy_of(&request.action, &instance)?;

    let unchanged = instance.head.clone();
    let was_dirty = delta.head;
    let caller = Caller::of(request, number, &instance.head);
    let mut agenda = Agenda::new(&mut instance, caller, now, delta);
    match before {
        Some(_) => decide(&mut agenda, request, new_seed)?,
        None => agenda.install(request.adoption),
    }
    if let Some(root) = &request.root_policy {
        agenda.instance.inherit_windows(root, agenda.delta);
    }
    agenda.set_timing(timing_of(request));
    if !Arc::ptr_eq(&unchanged, &agenda.instance.head) {
        agenda.drop_where(|obligation| obligation.work.is_repair());
    }
    let manager = match (&request.origin, &request.action) {
        (Origin::Parent { controller, .. }, _) => Some(controller),
        (_, Action::Uninstall) if request.manager.is_some() => Some(&request.manager),
        _ => None,
    };
    if let Some(manager) = manager.filter(|manager| **manager != agenda.instance.head.policy.manager) {
        agenda.head().policy.manager.clone_from(manager);
    }
    let stops = agenda.stops;
    let did_nothing = Arc::ptr_eq(&unchanged, &instance.head) && stops.is_none();
    if did_nothing && request.key.is_none() {
        delta.head = was_dirty;
        return Ok(Admitted { instance, receipt: None });
    }
    if let (Origin::Parent { revision, .. }, Action::Converge { .. }) = (&request.origin, &request.action)
        && before.is_none_or(|before| !Arc::ptr_eq(before.head.destination(), instance.head.destination()))
    {
        let first_own = before.map_or(0, |before| before.head.revision.number) + 1;
        instance.head_mut(delta).note_parent_revision(*revision, first_own);
    }
    if request.inherited.is_some() {
        instance.head_mut(delta).inheritance = Inheritance::Fresh;
    }
    instance.reconsider(delta);
    file_receipt(&mut instance, request, number, stops, delta);
    Ok(Admitted { instance, receipt: Some(number) })
}

fn do_chore(instance: &mut Instance, chore: &Chore, now: Time, delta: &mut Delta) {
    match chore {
        Chore::RecordCheck { found, alert } => {
            instance.head_mut(delta).upgrade_check.clone_from(found);
            if let Some(message) = alert {
                instance.raise(AlertKind::Approval, UPGRADE, message.clone(), now, delta);
            }
        }
        Chore::InheritWindows(root) => instance.inherit_windows(root, delta),
        Chore::KeepSchedules => instance.keep_schedules(now, delta),
        Chore::RecordDrift(_) if instance.head.policy.unattended.drift == DriftPolicy::Ignore => {}
        Chore::RecordDrift(findings) => instance.record_findings(findings, delta),
        Chore::Repair(objects) => instance.queue_a_repair(objects, now, delta),
        Chore::Delivered(up_to) => instance.forget_delivered_alerts(*up_to, delta),
    }
}

fn check_policy_of(action: &Action, instance: &Instance) -> Result<(), Refusal> {
    let (tree, policy) = match action {
        Action::Install { tree, policy, .. } => (Some(tree), policy),
        Action::Change { tree, policy, .. } => (tree.as_ref(), policy),
        Action::SetPolicy { policy, .. } => (None, policy),
        _ => return Ok(()),
    };
    let tree = tree.unwrap_or(&instance.head.destination().tree);
    instance.head.check_schedules(&tree.operator, &policy.unattended)
}

fn timing_of(request: &Request) -> Timing {
    match request.origin {
        _ if request.now => Timing::Now,
        Origin::Check => Timing::Automatic,
        Origin::User | Origin::Parent { .. } => Timing::Ordinary,
    }
}

fn decide(agenda: &mut Agenda, request: &Request, new_seed: Seed) -> Result<(), Refusal> {
    let inherited_seed = request.inherited.as_ref().map(|inherited| inherited.seed.clone());
    let previous_seed = inherited_seed.as_ref().unwrap_or(&agenda.instance.head.spec().seed);
    let new_seed = request.permissions.regenerate.then(|| new_seed.after(previous_seed));
    match &request.action {
        Action::Install { tree, edit, catalogs, policy, create_namespace } => {
            install_again(agenda, request, tree, edit, new_seed)?;
            let is_installing = agenda.instance.head.obligations.iter().any(|it| it.role == Role::Install);
            if *create_namespace && is_installing {
                agenda.head().create_namespace = true;
            }
            remember(agenda, catalogs, policy);
            agenda.await_convergence();
        }
        Action::Change { tree, edit, catalogs, allow_downgrade, prune, policy, after } => {
            let present = &agenda.instance.head.policy;
            if present.edited(policy).version == present.version {
                agenda.refuse_what_was_rolled_back(tree.as_ref(), edit, request)?;
            }
            let calls_for_work = match tree {
                Some(tree) => {
                    let installed = agenda.instance.head.spec().operator();
                    if !allow_downgrade && installed.listing.name == tree.operator.listing.name {
                        check_direction(installed, &tree.operator)?;
                    }
                    agenda.travel(tree, edit, new_seed.or(inherited_seed), after.as_ref())?
                }
                None => agenda.edit_values(edit, new_seed)?,
            };
            if !calls_for_work {
                agenda.insist();
            }
            remember(agenda, catalogs, policy);
            if *prune {
                agenda.prune();
            }
            agenda.await_convergence();
        }
        Action::Await => agenda.await_convergence(),
        Action::Converge { tree, values, rollback } => {
            let edit = exactly(values);
            let has_rolled_back = match rollback {
                Some(parents) => agenda.roll_back_with_parent(tree, &edit, *parents)?,
                None => false,
            };
            if !has_rolled_back {
                agenda.travel(tree, &edit, new_seed.or(inherited_seed), None)?;
                agenda.take_over_failed();
            }
            agenda.await_convergence();
        }
        Action::Rollback { target, skip_undo, prune } => {
            agenda.roll_back_to(target, *skip_undo)?;
            if *prune {
                agenda.prune();
            }
            agenda.await_convergence();
        }
        Action::Signal(to, signal) => agenda.signal(to, signal)?,
        Action::SetPolicy { catalogs, policy } => remember(agenda, catalogs, policy),
        Action::Chore(_) => {}
        Action::Trigger { plan, values } => {
            agenda.trigger(plan, values)?;
            if let Origin::Parent { revision, .. } = request.origin {
                agenda.set_apart_for_parent(plan, revision);
            }
        }
        Action::Cancel => agenda.cancel(),
        Action::Retry => agenda.retry()?,
        Action::Prune => agenda.prune(),
        Action::Uninstall => agenda.uninstall(),
        Action::Withdraw { prefix } => agenda.withdraw(prefix),
    }
    Ok(())
}

fn create(
    id: &InstanceId,
    uid: &str,
    seed: &Seed,
    request: &Request,
    now: Time,
) -> Result<Instance, Refusal> {
    let (tree, edit, catalogs, policy, create_namespace) = match &request.action {
        Action::Install { tree, edit, catalogs, policy, create_namespace } => {
            (tree, edit.clone(), catalogs.clone(), Policy::default().edited(policy), *create_namespace)
        }
        Action::Converge { tree, values, .. } => {
            (tree, exactly(values), Vec::new(), Policy::default(), false)
        }
        _ => return Err(Refusal::NotFound(id.clone())),
    };
    for (what, name) in [("a namespace", &id.namespace), ("an instance", &id.name)] {
        check_label(name).map_err(|why| Refusal::BadName { what, name: name.clone(), why })?;
    }
    let mut spec = Spec::next(id, None, tree.clone(), &edit).map_err(Refusal::Values)?;
    spec.seed = seed.clone();
    if request.needs_own_output_names {
        spec = spec.with_own_output_names(id);
    }
    if let Some(inherited) = &request.inherited {
        spec = spec.with_generated(inherited);
    }
    if request.permissions.regenerate {
        spec.seed = seed.clone().after(&spec.seed);
    }
    let revision = Revision {
        number: 1,
        changed: spec.values.keys().cloned().collect(),
        spec: Arc::new(spec),
        cause: Cause::Install,
        by: request.by.clone(),
        created_at: now,
    };
    let lineage = match &request.origin {
        Origin::Parent { lineage, .. } => lineage.clone(),
        Origin::User | Origin::Check => Vec::new(),
    };
    let mut head = Head {
        id: id.clone(),
        uid: crate::package::digest(["uid", uid])[..32].to_owned(),
        generation: 0,
        lineage,
        children: Vec::new(),
        revision: Arc::new(revision),
        converged_revision: None,
        earlier_revisions: Vec::new(),
        obligations: Vec::new(),
        receipts: Vec::new(),
        catalogs,
        policy,
        upgrade_check: None,
        life: Life::Installed,
        next_obligation: 1,
        next_receipt: 1,
        next_run: 1,
        archived: Vec::new(),
        create_namespace,
        inheritance: Inheritance::None,
        left_behind: Default::default(),
        has_dropped_adoption: false,
        rolled_back: None,
        last_undo_run: 0,
        parent_revisions: Vec::new(),
        runner: None,
        cursors: Default::default(),
        last_successes: Default::default(),
        alerts: Default::default(),
        drift: Default::default(),
    };
    head.follow_schedules(&Unattended::default(), now);
    Ok(Instance {
        head: Arc::new(head),
        recent_runs: Vec::new(),
        inventory: Default::default(),
        inputs: Arc::default(),
        pipes: Default::default(),
        last_converged: None,
        outputs: Arc::default(),
        footprints: Arc::default(),
    })
}

/// The same install again waits for the first. One that adopts also gets past a first `deploy`
/// that failed on the objects of another instance.
fn install_again(
    agenda: &mut Agenda,
    request: &Request,
    tree: &Arc<Tree>,
    edit: &Edit,
    new_seed: Option<Seed>,
) -> Result<(), Refusal> {
    let installed = agenda.instance.head.spec().clone();
    let asked = agenda.next_spec(&installed, tree, &Edit { exhaustive: true, ..edit.clone() });
    if !asked.is_ok_and(|asked| asked.runs_like(&installed)) {
        let name = agenda.instance.head.id.name.clone();
        return Err(Refusal::Exists { name, installed: installed.operator().describe() });
    }
    let has_failed = agenda
        .instance
        .head
        .obligations
        .iter()
        .any(|it| it.role == Role::Install && it.shortfall().is_some());
    if has_failed && request.adoption != Adoption::No {
        adopt_again(agenda, request, new_seed);
    } else {
        agenda.insist();
    }
    Ok(())
}

/// Goes on with the generated values that the cluster has now, unless this request or an unfinished
/// one has asked for new ones.
fn adopt_again(agenda: &mut Agenda, request: &Request, new_seed: Option<Seed>) {
    let installed = agenda.instance.head.spec().clone();
    let mut spec = Spec::clone(&installed);
    if let Some(inherited) = &request.inherited {
        spec = spec.with_generated(inherited);
    }
    if let Some(seed) = new_seed {
        spec.seed = seed;
    } else if agenda.instance.head.obligations.iter().any(|it| it.permissions.regenerate) {
        spec.seed = installed.seed.clone().after(&spec.seed);
    }
    if spec != *installed {
        let by = request.by.clone();
        agenda.instance.add_revision(Arc::new(spec), Cause::Install, by, agenda.now, agenda.delta);
    }
    agenda.install(Adoption::BeforeDeploy);
}

fn exactly(values: &Values) -> Edit {
    Edit { set: values.clone(), unset: Vec::new(), exhaustive: true }
}

fn remember(agenda: &mut Agenda, catalogs: &[String], edit: &PolicyEdit) {
    if !catalogs.is_empty() && catalogs != agenda.instance.head.catalogs {
        agenda.head().catalogs = catalogs.to_vec();
    }
    let policy = agenda.instance.head.policy.edited(edit);
    if policy != agenda.instance.head.policy {
        let now = agenda.now;
        let head = agenda.head();
        let before = std::mem::replace(&mut head.policy, policy);
        head.follow_schedules(&before.unattended, now);
        if head.policy.unattended.drift == DriftPolicy::Ignore {
            head.drift.findings.clear();
        }
    }
}

fn earlier_receipt<'a>(instance: &'a Instance, request: &Request) -> Result<Option<&'a Receipt>, Refusal> {
    let Some(key) = &request.key else { return Ok(None) };
    instance.head.repeated_receipt(key, &request.fingerprint)
}

fn parent_run(request: &Request) -> Option<(u64, u32)> {
    match request.origin {
        Origin::Parent { run, round, .. } => Some((run, round)),
        Origin::User | Origin::Check => None,
    }
}

/// A parent that is retried repeats its key, and wants another try at what did not complete.
fn is_asked_anew(instance: &Instance, earlier: &Receipt, request: &Request) -> bool {
    earlier.parent_run < parent_run(request) && instance.outcome(earlier.number) != Some(Outcome::Complete)
}

/// A parent may speak only to its own child, and nobody else may change a child.
fn check_origin(head: &Head, request: &Request) -> Result<(), Refusal> {
    let name = head.id.name.clone();
    let controls_runs = matches!(
        request.action,
        Action::Cancel | Action::Retry | Action::Withdraw { .. } | Action::Signal(..)
    );
    let is_open_to_all = controls_runs || matches!(request.action, Action::Trigger { .. });
    let suits_leaving = controls_runs || matches!(request.action, Action::Uninstall);
    match (&request.origin, head.parent().map(str::to_owned)) {
        (Origin::Parent { lineage, .. }, owner) if *lineage != head.lineage => {
            Err(Refusal::NameTaken { name, owner })
        }
        (Origin::User | Origin::Check, Some(parent)) if !is_open_to_all => {
            Err(Refusal::IsChild { name, parent })
        }
        _ if head.life != Life::Installed && !suits_leaving => Err(Refusal::Leaving(name)),
        _ => Ok(()),
    }
}

/// Refuses a move to a lower version.
pub fn check_direction(from: &Operator, to: &Operator) -> Result<(), Refusal> {
    if to.listing.is_below(&from.listing) {
        return Err(Refusal::Downgrade { from: from.listing.to_string(), to: to.listing.to_string() });
    }
    Ok(())
}

fn file_receipt(
    instance: &mut Instance,
    request: &Request,
    number: u64,
    stops: Option<(u64, u32)>,
    delta: &mut Delta,
) {
    let head = instance.head_mut(delta);
    let awaited: Vec<_> = head.obligations.iter().filter(|it| it.requests.contains(&number)).collect();
    let purpose = if awaited.iter().any(|obligation| obligation.work == Work::Uninstall) {
        Purpose::Uninstall
    } else if matches!(request.origin, Origin::Check) {
        Purpose::AutomaticUpgrade
    } else if matches!(
        request.action,
        Action::Change { prune: true, .. } | Action::Rollback { prune: true, .. }
    ) {
        Purpose::Prune { revision: head.revision.number, purges: request.permissions.purge }
    } else {
        Purpose::Other
    };
    let mut plans = Vec::new();
    for obligation in awaited.iter().filter(|obligation| !obligation.is_hop() && !obligation.is_abandoned()) {
        plans.push(obligation.work.to_string());
    }
    if plans.is_empty() {
        plans.extend(awaited.first().map(|obligation| obligation.work.to_string()));
    }
    plans.dedup();
    let goal = if awaited.is_empty() { None } else { Goal::of(&request.action, head.destination()) };
    head.receipts.retain(|old| old.number != number);
    head.receipts.push(Receipt {
        number,
        key: request.key.clone(),
        fingerprint: request.fingerprint.clone(),
        parent_run: parent_run(request),
        purpose,
        plans,
        stops,
        goal,
        ..Receipt::default()
    });
    head.next_receipt = head.next_receipt.max(number + 1);
    head.generation += 1;

    let spent = instance.spent_receipts();
    let head = instance.head_mut(delta);
    head.receipts.retain(|receipt| !spent.contains(&receipt.number));
    for obligation in &mut head.obligations {
        obligation.requests.retain(|number| !spent.contains(number));
    }
}

//! Admission: checks a request against the instance, records it, and says why if it is refused.

use std::sync::Arc;

use super::agenda::{Agenda, Caller};
use super::create::create;
use super::decide::decide;
use super::{
    Action, AlertKind, Chore, Delta, Head, Inheritance, Instance, Life, Origin, Outcome, Receipt, Refusal,
    Request, Timing,
};
use crate::names::InstanceId;
use crate::operator::UPGRADE;
use crate::template::Seed;
use crate::time::Time;
use crate::unattended::DriftPolicy;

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

    check_schedules_of(&request.action, &instance)?;

    // While this pointer is held, any change to the head copies it. So comparing pointers shows whether there
    // was one.
    let unchanged = instance.head.clone();
    let had_head_changed = delta.head;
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
        // A repair of drift gives way to any request that changes something.
        agenda.drop_where(|obligation| obligation.work.is_repair());
    }
    update_manager(&mut agenda, request);
    let stops = agenda.stops;
    let did_nothing = Arc::ptr_eq(&unchanged, &instance.head) && stops.is_none();
    if did_nothing && request.key.is_none() {
        delta.head = had_head_changed;
        return Ok(Admitted { instance, receipt: None });
    }
    // A rollback of the parent has to know which of the child's revisions were made for which of its own.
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
    instance.file_receipt(request, number, stops, delta);
    Ok(Admitted { instance, receipt: Some(number) })
}

/// A child takes its manager from its parent. An uninstall may bring a corrected one.
fn update_manager(agenda: &mut Agenda, request: &Request) {
    let manager = match (&request.origin, &request.action) {
        (Origin::Parent { controller, .. }, _) => controller,
        (_, Action::Uninstall) if request.manager.is_some() => &request.manager,
        _ => return,
    };
    if *manager != agenda.instance.head.policy.manager {
        agenda.head().policy.manager.clone_from(manager);
    }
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

fn check_schedules_of(action: &Action, instance: &Instance) -> Result<(), Refusal> {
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

/// The receipt of an earlier request with the same key.
fn earlier_receipt<'a>(instance: &'a Instance, request: &Request) -> Result<Option<&'a Receipt>, Refusal> {
    let Some(key) = &request.key else { return Ok(None) };
    instance.head.repeated_receipt(key, &request.fingerprint)
}

/// Whether a repeated key is to be carried out again. That is so when a parent has been retried, and its
/// earlier request did not complete.
fn is_asked_anew(instance: &Instance, earlier: &Receipt, request: &Request) -> bool {
    earlier.parent_run < request.origin.parent_run()
        && instance.outcome(earlier.number) != Some(Outcome::Complete)
}

/// A parent may speak only to its own child, and nobody else may change a child. An instance that is being
/// uninstalled takes no further change.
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

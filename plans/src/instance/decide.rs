//! Hands each kind of request to the methods of [`Agenda`] that carry it out.

use std::sync::Arc;

use super::agenda::Agenda;
use super::{Action, Adoption, Cause, Origin, Refusal, Request, Role};
use crate::operator::Operator;
use crate::spec::{Edit, Spec, Tree};
use crate::template::Seed;
use crate::unattended::DriftPolicy;
use crate::version::PolicyEdit;

/// Carries out a request to an instance that exists. `new_seed` is used only if the request regenerates.
pub(super) fn decide(agenda: &mut Agenda, request: &Request, new_seed: Seed) -> Result<(), Refusal> {
    let inherited_seed = request.inherited.as_ref().map(|inherited| inherited.seed.clone());
    let previous_seed = inherited_seed.as_ref().unwrap_or(&agenda.instance.head.spec().seed);
    let new_seed = request.permissions.regenerate.then(|| new_seed.after(previous_seed));
    match &request.action {
        Action::Install { tree, edit, catalogs, policy, create_namespace } => {
            install_again(agenda, request, tree, edit, new_seed)?;
            if *create_namespace && agenda.any(|it| it.role == Role::Install) {
                agenda.head().create_namespace = true;
            }
            set_catalogs_and_policy(agenda, catalogs, policy);
            agenda.await_convergence();
        }
        Action::Change { tree, edit, catalogs, allow_downgrade, prune, policy, after } => {
            // A request that sets another range of versions is no mere repetition.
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
                    agenda.move_towards(tree, edit, new_seed.or(inherited_seed), after.as_ref())?
                }
                None => agenda.edit_values(edit, new_seed)?,
            };
            if !calls_for_work {
                agenda.repeat_change();
            }
            set_catalogs_and_policy(agenda, catalogs, policy);
            if *prune {
                agenda.prune();
            }
            agenda.await_convergence();
        }
        Action::Await => agenda.await_convergence(),
        Action::Converge { tree, values, rollback } => {
            let edit = Edit::exactly(values);
            let has_rolled_back = match rollback {
                Some(parents) => agenda.roll_back_with_parent(tree, &edit, *parents)?,
                None => false,
            };
            if !has_rolled_back {
                agenda.move_towards(tree, &edit, new_seed.or(inherited_seed), None)?;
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
        Action::SetPolicy { catalogs, policy } => set_catalogs_and_policy(agenda, catalogs, policy),
        Action::Chore(_) => {}
        Action::Trigger { plan, values } => {
            agenda.trigger(plan, values)?;
            if let Origin::Parent { revision, .. } = request.origin {
                agenda.add_revision_for_trigger(plan, revision);
            }
        }
        Action::Cancel => agenda.cancel()?,
        Action::Retry => agenda.retry()?,
        Action::Prune => agenda.prune(),
        Action::Uninstall => agenda.uninstall(),
        Action::Withdraw { prefix } => agenda.withdraw(prefix),
    }
    Ok(())
}

/// Handles an install of an instance that exists. The same install again waits for the first, and any other
/// is refused. If the first has failed, perhaps on the objects of another instance, one that adopts starts it
/// over.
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
    let has_failed = agenda.any(|it| it.role == Role::Install && it.has_failed());
    if has_failed && request.adoption != Adoption::No {
        adopt_again(agenda, request, new_seed);
    } else {
        agenda.repeat_change();
    }
    Ok(())
}

/// Starts a failed install over, with an adoption first. It takes the generated values that the cluster has
/// now, unless this request or an unfinished one has asked for new ones.
fn adopt_again(agenda: &mut Agenda, request: &Request, new_seed: Option<Seed>) {
    let installed = agenda.instance.head.spec().clone();
    let mut spec = Spec::clone(&installed);
    if let Some(inherited) = &request.inherited {
        spec = spec.with_generated(inherited);
    }
    if let Some(seed) = new_seed {
        spec.seed = seed;
    } else if agenda.any(|it| it.permissions.regenerate) {
        spec.seed = installed.seed.clone().after(&spec.seed);
    }
    if spec != *installed {
        let by = request.by.clone();
        agenda.instance.add_revision(Arc::new(spec), Cause::Install, by, agenda.now, agenda.delta);
    }
    agenda.install(Adoption::BeforeDeploy);
}

fn set_catalogs_and_policy(agenda: &mut Agenda, catalogs: &[String], edit: &PolicyEdit) {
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

/// Refuses a move to a lower version.
pub fn check_direction(from: &Operator, to: &Operator) -> Result<(), Refusal> {
    if to.listing.is_below(&from.listing) {
        return Err(Refusal::Downgrade { from: from.listing.to_string(), to: to.listing.to_string() });
    }
    Ok(())
}

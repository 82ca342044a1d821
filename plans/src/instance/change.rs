//! Which plans a new revision calls for.

use std::sync::Arc;

use super::agenda::Agenda;
use super::{Adoption, Cause, Obligation, ObligationEvent, Permissions, Refusal, RevisionSpec, Role, Work};
use crate::operator::{DEPLOY, Operator, ROLLBACK};
use crate::spec::{Edit, Spec, Tree};

fn plan(name: &str) -> Work {
    Work::Plan(name.to_owned())
}

fn is_plan(obligation: &Obligation) -> bool {
    matches!(obligation.work, Work::Plan(_))
}

fn is_undo(obligation: &Obligation) -> bool {
    matches!(obligation.work, Work::Undo(_))
}

impl Agenda<'_> {
    /// Calls for the work of an install: an adoption, `deploy`, or both.
    pub fn install(&mut self, adoption: Adoption) {
        let mut ids = Vec::new();
        if adoption != Adoption::No {
            ids.push(self.call_for(Work::Adopt, Role::Install, Cause::Install));
        }
        if adoption != Adoption::InsteadOfDeploy {
            ids.push(self.call_for(plan(DEPLOY), Role::Install, Cause::Install));
        }
        self.move_to_front(&ids);
    }

    /// The spec that follows from `before` with these packages and this edit. Another operator is refused.
    pub fn next_spec(&self, before: &Spec, tree: &Arc<Tree>, edit: &Edit) -> Result<Spec, Refusal> {
        let id = &self.instance.head.id;
        let installed = before.operator().listing.name.clone();
        let offered = tree.operator.listing.name.clone();
        let changes_its_form = before.operator().chart.is_some() != tree.operator.chart.is_some();
        if installed != offered || changes_its_form {
            let form = if tree.operator.chart.is_some() { "a chart" } else { "a package that is no chart" };
            let offered = if changes_its_form { form.to_owned() } else { offered };
            return Err(Refusal::OtherOperator { name: id.name.clone(), installed, offered });
        }
        let spec = Spec::next(id, Some(before), tree.clone(), edit).map_err(Refusal::Values)?;
        let renames = self.caller.needs_own_output_names && before.pipes.is_empty();
        Ok(if renames { spec.with_own_output_names(id) } else { spec })
    }

    /// Makes `spec` the desired revision, unless it is that already, and tells whether it calls for any plan.
    pub fn revise(&mut self, spec: Arc<Spec>) -> bool {
        let old = self.instance.head.revision.numbered_spec();
        if spec == old.spec {
            return false;
        }
        let is_upgrade = spec.tree != old.spec.tree;
        let cause = if is_upgrade { Cause::Upgrade } else { Cause::Update };
        let pins = if is_upgrade { self.pins_for_what_came_first() } else { Vec::new() };
        self.instance.add_revision(spec.clone(), cause, self.caller.by.clone(), self.now, self.delta);
        self.instance.mark_leftovers(self.delta);
        self.revoke_earlier_permissions();

        // A new seed alone calls for no plan if the instance had no generated values, unless the caller asks
        // for one.
        let regenerates = spec.seed != old.spec.seed
            && (self.caller.permissions.regenerate || old.spec.tree.generates_values());
        let mut value_plans = self.plans_for_values(&old.spec, &spec, regenerates);
        let before = old.spec.settings();
        if !is_upgrade && value_plans.is_empty() && spec.triggers_since(&before).is_empty() {
            return false;
        }
        if spec.operator().chart.is_some() {
            // An unfinished rollback would apply the new objects before the hooks of the upgrade have run.
            // The upgrade applies all of them anyway.
            self.drop_where(|it| matches!(&it.work, Work::Plan(plan) if plan == ROLLBACK));
        }

        for (id, revision) in pins {
            self.edit(id, |obligation| obligation.pinned = Some(revision));
        }
        let mut ids = if is_upgrade {
            self.call_for_upgrade(&old, &mut value_plans)
        } else {
            self.rerun_what_is_owed(Cause::Update)
        };
        let mut value_work: Vec<_> = value_plans.into_iter().map(Work::Plan).collect();
        let head = &self.instance.head;
        if regenerates && spec.tree.has_a_child_outside_deploy(&head.id, &head.children) {
            value_work.push(Work::MoveChildren);
        }
        let urgent = self.call_for_value_work(value_work, cause, &mut ids);
        if is_upgrade {
            self.share_waiting_requests(&ids);
        }
        self.halt_if_forced();
        self.move_to_front(&ids[..urgent]);
        self.overtake_what_is_abandoned();
        true
    }

    /// Calls for the work that changed values need, each part after the one before. `ids` has the obligations
    /// of an install or an upgrade, and gets the new ones added.
    ///
    /// It gives how many of `ids` must go to the front of the queue. The others keep their places.
    fn call_for_value_work(&mut self, value_work: Vec<Work>, cause: Cause, ids: &mut Vec<u64>) -> usize {
        let mut urgent = ids.len();
        let mut previous = None;
        for work in value_work {
            let replaces_a_run = self.any(|it| it.work == work && !it.is_waiting());
            // An abandoned upgrade whose plan is called for again is an ordinary change, for which no other
            // waits.
            for id in self.find(|it| it.work == work && it.is_abandoned()) {
                self.edit(id, |obligation| obligation.role = Role::Change);
            }
            let id = self.call_for(work, Role::Change, cause);
            if ids.contains(&id) {
                self.edit(id, |obligation| obligation.applies_values |= obligation.role == Role::Upgrade);
                continue;
            }
            self.edit(id, |obligation| obligation.after = previous);
            previous = Some(id);
            ids.push(id);
            if replaces_a_run || self.caller.force {
                urgent = ids.len();
            }
        }
        urgent
    }

    /// Lets an abandoned upgrade go once the plans of the new revision have completed. A plan that was also
    /// to apply a value stays failed, or that value would never reach the cluster.
    fn overtake_what_is_abandoned(&mut self) {
        for id in self.find(|it| it.is_abandoned() && !it.applies_values) {
            self.fail_requests_for(id);
            self.send(id, ObligationEvent::Overtake);
        }
    }

    /// A request for an unfinished install or upgrade goes on to wait for the upgrade that replaces it.
    /// That may do the same work in several parts, such as a plan and a move of the children.
    fn share_waiting_requests(&mut self, parts: &[u64]) {
        let owed = self.instance.head.obligations.iter().filter(|obligation| obligation.is_owed());
        let waiting: Vec<u64> = owed.flat_map(|obligation| obligation.requests.clone()).collect();
        for &id in parts {
            self.edit(id, |obligation| obligation.attach(&waiting));
        }
    }

    /// What an earlier request allowed was for its own revision. Work that is left from it now runs on
    /// a later one, where the same permission could reach objects that nobody agreed to.
    pub fn revoke_earlier_permissions(&mut self) {
        let first = self.caller.first_obligation;
        self.drop_where(|it| it.id < first && it.work == Work::Prune && !it.is_running());
        for id in self.find(|it| self.caller.is_unrelated_to(it) && it.pinned.is_none()) {
            self.edit(id, |obligation| obligation.grant(Permissions::default()));
        }
    }

    /// The plans that the changed values trigger, each once, in the order of `params.yaml`.
    fn plans_for_values(&self, old: &Spec, new: &Spec, regenerates: bool) -> Vec<String> {
        let deploys_anyway = self.any(|it| it.role == Role::Install && is_plan(it));
        let mut plans = Vec::new();
        if regenerates && !(deploys_anyway && new.operator().chart.is_some()) {
            plans.extend(new.operator().regenerating_plans().into_iter().map(str::to_owned));
        }
        let before = old.settings();
        for (_, trigger) in new.triggers_since(&before) {
            let name = match trigger {
                Some(trigger) => trigger,
                None if deploys_anyway => continue,
                None => new.operator().update_plan(),
            };
            if !plans.iter().any(|known| known == name) {
                plans.push(name.to_owned());
            }
        }
        plans
    }

    /// Starts an unfinished install or upgrade over on the new revision, which may mend what kept it from
    /// completing. It gives the ids of those obligations.
    fn rerun_what_is_owed(&mut self, cause: Cause) -> Vec<u64> {
        let owed = self.find(|it| it.is_owed() && !(it.work == Work::Adopt && it.is_running()));
        let permissions = self.caller.permissions;
        // An adoption goes on undisturbed. If it has to start again, it must know of a new seed.
        for id in self.find(|it| it.work == Work::Adopt && it.is_running()) {
            self.edit(id, |obligation| obligation.permissions.regenerate |= permissions.regenerate);
        }
        for &id in &owed {
            // `undo` tasks run on an earlier revision, which the change does not alter. So they resume where
            // they stopped.
            if self.instance.head.obligation(id).is_some_and(is_undo) {
                self.send(id, ObligationEvent::Retry);
                self.attach(id);
                continue;
            }
            self.restart(id);
            self.attach(id);
            self.edit(id, |obligation| {
                obligation.cause = cause;
                obligation.grant(permissions);
            });
        }
        owed
    }

    /// Calls for the work that takes the instance to the desired version, and gives its ids.
    fn call_for_upgrade(&mut self, old: &RevisionSpec, value_plans: &mut Vec<String>) -> Vec<u64> {
        let spec = self.instance.head.spec().clone();
        let operator = spec.operator();
        self.head().upgrade_check = None;
        let was_moving = self.any(|it| it.role >= Role::Upgrade);
        let is_installing = self.any(|it| it.role == Role::Install && is_plan(it));

        let upgrade = plan(operator.upgrade_plan());
        for id in self.find(|it| it.rollback.is_some()) {
            self.edit(id, |obligation| obligation.rollback = None);
        }
        self.replace_unfinished_upgrade(operator, value_plans);
        self.carry_over_plans(&spec);
        if !is_installing {
            let stands_for_values = self.any(|it| it.work == upgrade && it.role == Role::Change);
            let id = self.call_for(upgrade, Role::Upgrade, Cause::Upgrade);
            self.edit(id, |obligation| obligation.applies_values |= stands_for_values);
            // An earlier request's new generated values may be for a child that the new `deploy` does not reach.
            let regenerates = self.any(|it| it.permissions.regenerate);
            if self.leaves_children_behind(&old.spec.tree, was_moving) {
                let id = self.call_for(Work::MoveChildren, Role::Upgrade, Cause::Upgrade);
                self.edit(id, |obligation| obligation.permissions.regenerate |= regenerates);
            }
        }
        self.rerun_what_is_owed(Cause::Upgrade)
    }

    /// The plan of an unfinished upgrade gives way to the upgrade plan of `operator`. If it was also to apply a
    /// changed value, it goes to the front of `value_plans`, so that the value is still applied.
    fn replace_unfinished_upgrade(&mut self, operator: &Operator, value_plans: &mut Vec<String>) {
        let upgrade = plan(operator.upgrade_plan());
        for id in self.find(|it| it.role == Role::Upgrade && !is_undo(it)) {
            self.restart(id);
            self.edit(id, |obligation| {
                if !is_plan(obligation) || obligation.work == upgrade {
                    return;
                }
                if std::mem::take(&mut obligation.applies_values) {
                    let name = match obligation.work.plan(operator) {
                        Some(_) => obligation.work.to_string(),
                        None => operator.update_plan().to_owned(),
                    };
                    value_plans.insert(0, name);
                }
                obligation.work = upgrade.clone();
            });
        }
    }

    /// A backup that was asked for before an upgrade is a backup of the old version. The same goes for an
    /// adoption. This gives each such obligation's id, with the revision that it would run on without the upgrade.
    fn pins_for_what_came_first(&self) -> Vec<(u64, RevisionSpec)> {
        let instance = &*self.instance;
        let is_settled = instance.head.owed().is_none();
        let came_first = |it: &&Obligation| {
            let is_an_earlier_named_plan = is_settled && !it.is_required() && self.caller.is_unrelated_to(it);
            it.is_waiting() && it.pinned.is_none() && (it.work == Work::Adopt || is_an_earlier_named_plan)
        };
        let pin = |obligation: &Obligation| {
            let revision = if instance.goes_past_a_waiting_change(obligation) {
                instance.revision_to_go_past_on(obligation)?
            } else {
                instance.head.revision.numbered_spec()
            };
            Some((obligation.id, revision))
        };
        instance.head.obligations.iter().filter(came_first).filter_map(pin).collect()
    }

    /// Fits the unfinished plans to the new version. One that has failed starts over, since that version may
    /// mend it. One that the version lacks is dropped if it was only asked for by name, and otherwise becomes
    /// the plan for an update.
    fn carry_over_plans(&mut self, spec: &Spec) {
        let operator = spec.operator();
        let is_missing =
            |it: &Obligation| it.pinned.is_none() && is_plan(it) && it.work.plan(operator).is_none();
        self.drop_where(|it| !it.is_required() && !it.is_running() && is_missing(it));
        let force = self.caller.force;
        let is_stopped = |it: &Obligation| it.has_failed() || (force && it.is_running());
        for id in self.find(|it| it.role == Role::Change && is_plan(it) && is_stopped(it)) {
            self.restart(id);
        }
        for id in self.find(|it| it.role == Role::Change && !it.is_running() && is_missing(it)) {
            self.edit(id, |obligation| obligation.work = plan(operator.update_plan()));
        }
    }

    /// Whether the new version moves or adds a child that its upgrade plan does not reach. After an
    /// unfinished upgrade, the old tree does not tell where the children are.
    fn leaves_children_behind(&self, old: &Tree, was_moving: bool) -> bool {
        let head = &self.instance.head;
        let new = &head.spec().tree;
        let old_family = old.family(&head.id);
        let is_as_before = |name: &str, tree: &Tree| {
            old_family.iter().any(|(id, old_tree)| id.name == name && *old_tree == tree)
        };
        new.unreached_children(&head.id, &head.children, false).iter().any(|child| {
            was_moving
                || !new.children.get(&child.task.name).is_some_and(|tree| is_as_before(&child.name, tree))
        })
    }
}

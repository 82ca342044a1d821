//! Rollback: a new revision that equals an earlier one.
//!
//! The `undo` tasks of the steps that have started since go first, from the versions that are left. Then
//! comes the target's `rollback` plan, or its `deploy`, and last the children that this has not reached.

use std::sync::Arc;

use super::agenda::Agenda;
use super::{
    Cause, Head, Instance, Obligation, ObligationEvent, Recorded, Refusal, RevisionSpec, Role, RolledBack,
    RunRecord, State, Undone, Work,
};
use crate::operator::DEPLOY;
use crate::plan::Plan;
use crate::spec::{Edit, Spec, Tree};

/// A child remembers when it took this many of its parent's revisions.
const KEPT_PARENT_REVISIONS: usize = 32;

/// A warning names this many objects at most.
const MOST_NAMED: usize = 10;

/// What a rollback allows, here and in the children.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rollback {
    /// The number of the revision that it goes back to.
    pub to: u64,
    /// It may go past irreversible steps.
    pub force: bool,
    pub skip_undo: bool,
}

fn has_rollback_steps(tree: &Tree) -> bool {
    tree.operator.plans.values().any(|plan| plan.matters_to_a_rollback())
        || tree.children.values().any(|child| has_rollback_steps(child))
}

/// Whether the plan has a task for a child that has steps with `undo` or `irreversible`, or whose descendants have.
fn reaches_a_rollback_step(spec: &Spec, plan: &Plan) -> bool {
    let mut children =
        spec.operator().uses_in(plan).filter_map(|(_, task)| spec.tree.children.get(&task.name));
    children.any(|child| has_rollback_steps(child))
}

impl Head {
    /// The child's own last revision from before its parent went beyond `parents_revision`.
    pub fn revision_under(&self, parents_revision: u64) -> u64 {
        let later = self.parent_revisions.iter().find(|(parents, _)| *parents > parents_revision);
        later.map_or(self.revision.number, |(_, first_own)| first_own.saturating_sub(1))
    }

    /// Notes that the child's revisions from `first_own` on are made for this revision of its parent.
    pub(super) fn note_parent_revision(&mut self, parents_revision: u64, first_own: u64) {
        if self.parent_revisions.last().is_none_or(|(last, _)| *last < parents_revision) {
            self.parent_revisions.push((parents_revision, first_own));
        }
        // The oldest stays, so that a rollback beyond the others goes too far rather than not far enough.
        if self.parent_revisions.len() > KEPT_PARENT_REVISIONS {
            let (parents, _) = self.parent_revisions.remove(1);
            self.parent_revisions[0].0 = parents;
        }
    }
}

impl Instance {
    /// Refuses to go back past an irreversible step that has started.
    pub fn check_reversible(&self, to: u64) -> Result<(), Refusal> {
        match self
            .footprints_since(to)
            .iter()
            .find_map(|it| Some((it.irreversible.clone()?, it.revision.number)))
        {
            Some((step, revision)) => {
                Err(Refusal::Irreversible { name: self.head.id.name.clone(), step, revision })
            }
            None => Ok(()),
        }
    }

    /// A warning that names the objects which a rollback's plan has not applied, and which still have a later
    /// revision's content.
    pub(super) fn warning_of_incomplete_rollback(&self, record: &RunRecord) -> Option<String> {
        let (Work::Plan(_), Some(Rollback { to, .. })) = (&record.work, record.rollback) else { return None };
        // A chart's rollback applies every object. It leaves CRDs and the hooks of other events by design.
        if record.revision.spec.operator().chart.is_some() {
            return None;
        }
        let is_beyond = |entry: &&Recorded| {
            let has_run_its_course = matches!(&*entry.object.kind, "Job" | "Pod");
            !entry.leftover
                && !has_run_its_course
                && entry
                    .writer
                    .as_ref()
                    .is_some_and(|it| to < it.revision && it.revision < record.revision.number)
        };
        let objects: Vec<_> =
            self.inventory.entries().filter(is_beyond).map(|entry| entry.object.to_string()).collect();
        let named = objects.iter().take(MOST_NAMED).cloned().collect::<Vec<_>>().join(", ");
        (!objects.is_empty()).then(|| {
            format!("plan {} has not applied {named}, so what a later revision than {to} wrote there stays; trigger the plan that applies it", record.work)
        })
    }
}

impl Agenda<'_> {
    /// Carries out a request for a rollback. If the same rollback is unfinished, that one goes on.
    pub fn roll_back_to(&mut self, target: &RevisionSpec, skip_undo: bool) -> Result<(), Refusal> {
        let head = self.instance.head.clone();
        let is_under_way = head.revision.cause == Cause::Rollback
            && head.rolled_back.as_ref().is_some_and(|left| left.to == target.number)
            && head.state() != State::Converged
            && head.hops().next().is_none();
        let force = self.caller.force;
        if is_under_way && !skip_undo && !force {
            self.take_over_failed();
            return Ok(());
        }
        let was_undone =
            |left: &RolledBack| left.undoes && left.to < target.number && target.number <= left.from;
        if !force && head.rolled_back.as_ref().is_some_and(was_undone) {
            return Err(Refusal::Undone { name: head.id.name.clone(), revision: target.number });
        }
        let busy = self.instance.protected_run().filter(|record| !force && !record.run.is_waiting());
        if let Some(record) = busy {
            return Err(Refusal::Protected {
                name: head.id.name.clone(),
                plan: record.run.plan.name.clone(),
            });
        }
        self.roll_back(&target.spec, Rollback { to: target.number, force, skip_undo })
    }

    /// Gives a child a new revision with the same spec, for a plan that its parent triggers.
    ///
    /// A rollback finds the steps to undo by their revision. Without a new one, the steps of this plan would
    /// seem older than the parent's revision, and a rollback of the parent would pass them over.
    pub fn add_revision_for_trigger(&mut self, plan: &str, parents_revision: u64) {
        let head = self.instance.head.clone();
        let matters =
            |plan: &Arc<Plan>| plan.matters_to_a_rollback() || reaches_a_rollback_step(head.spec(), plan);
        let is_noted = head.parent_revisions.last().is_some_and(|(last, _)| *last >= parents_revision);
        if !is_noted && head.spec().operator().plans.get(plan).is_some_and(matters) {
            self.instance.add_revision(
                head.spec().clone(),
                Cause::Trigger,
                self.caller.by.clone(),
                self.now,
                self.delta,
            );
            self.head().note_parent_revision(parents_revision, head.revision.number + 1);
        }
    }

    /// Rolls a child back as part of its parent's rollback. It gives `false` if the child has nothing to roll
    /// back.
    pub fn roll_back_with_parent(
        &mut self,
        tree: &Arc<Tree>,
        edit: &Edit,
        parents: Rollback,
    ) -> Result<bool, Refusal> {
        let head = self.instance.head.clone();
        let target = self.next_spec(head.spec(), tree, edit)?;
        let to = head.revision_under(parents.to);
        // A descendant may have something to undo wherever the child has a revision since.
        let may_have_more_below = to < head.revision.number
            && head.spec().tree.children.values().any(|child| has_rollback_steps(child));
        let has_nothing_to_undo = head.revision.cause == Cause::Rollback
            || (self.instance.footprints_since(to).is_empty() && !may_have_more_below);
        let is_stuck = head.revision.cause == Cause::Rollback && head.state() != State::Converged;
        let allows_more = is_stuck && (parents.skip_undo || parents.force);
        if target.runs_like(head.spec()) && has_nothing_to_undo && !allows_more {
            return Ok(false);
        }
        self.roll_back(&target, Rollback { to, ..parents }).map(|()| true)
    }

    /// Makes `target` a new revision, and queues the `undo` tasks, the plan and the move of the children.
    pub fn roll_back(&mut self, target: &Spec, rollback: Rollback) -> Result<(), Refusal> {
        if !rollback.force {
            self.instance.check_reversible(rollback.to)?;
        }
        let head = self.instance.head.clone();
        let undone = self.stop_for_rollback(rollback);
        // The generated values do not go back, since the data may by now be protected by a newer password.
        let spec = Arc::new(
            Spec { carried: Default::default(), ..target.clone() }.with_generated(&head.spec().generated()),
        );
        self.instance.add_revision_and_keep_all(
            spec.clone(),
            Cause::Rollback,
            self.caller.by.clone(),
            self.now,
            self.delta,
        );
        self.instance.mark_leftovers(self.delta);
        self.revoke_earlier_permissions();
        let undoes =
            !undone.is_empty() || head.spec().tree.children.values().any(|child| has_rollback_steps(child));
        self.head().rolled_back = Some(RolledBack::of(&head, rollback.to, undoes));
        self.head().upgrade_check = None;

        let operator = spec.operator();
        let (plan, role) = match head.converged_revision {
            Some(_) => (operator.rollback_plan(), Role::Upgrade),
            None => (DEPLOY, Role::Install),
        };
        let mut work: Vec<_> = undone.into_iter().chain([Work::Plan(plan.to_owned())]).collect();
        if !spec.tree.children_outside_rollback(&head.id, &head.children).is_empty() {
            work.push(Work::MoveChildren);
        }
        let mut ids = Vec::new();
        for work in work {
            let id = match self.find(|it| it.work == work && it.is_required()).first() {
                Some(&unfinished_undo) => unfinished_undo,
                None => self.add(work, role, Cause::Rollback),
            };
            self.attach(id);
            self.edit(id, |obligation| {
                obligation.on(ObligationEvent::Retry);
                obligation.rollback = Some(rollback);
            });
            ids.push(id);
        }
        self.move_to_front(&ids);
        self.instance.forget_what_is_unused(self.delta);
        Ok(())
    }

    /// Gives up all that the later revisions call for, and gives the work of undoing what they have started.
    fn stop_for_rollback(&mut self, rollback: Rollback) -> Vec<Work> {
        let footprints = self.instance.footprints_since(rollback.to);
        let to_undo = footprints.iter().filter(|it| it.has_steps_to_undo() && !rollback.skip_undo);
        let undone: Vec<_> = to_undo
            .map(|it| Work::Undo(Undone { revision: it.revision.number, plan: it.plan.clone(), run: it.run }))
            .collect();
        let unfinished: Vec<_> = self.instance.unfinished_runs().cloned().collect();
        let is_in_the_way = |obligation: &Obligation| {
            let mut own_runs = unfinished.iter().filter(|record| record.obligation == obligation.id);
            own_runs.any(|it| it.revision.number > rollback.to && it.run.plan.matters_to_a_rollback())
        };
        self.drop_where(|it| (it.is_required() && !undone.contains(&it.work)) || is_in_the_way(it));
        for record in &unfinished {
            self.instance.leave_footprint(record, self.delta);
        }
        undone
    }
}

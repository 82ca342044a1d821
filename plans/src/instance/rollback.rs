//! Rollback: a new revision that equals an earlier one.
//!
//! The `undo` tasks of the steps that have started since go first, from the versions that are left. Then
//! comes the target's `rollback` plan, or its `deploy`, and last the children that this has not reached.

use std::sync::Arc;

use super::agenda::{Agenda, Caller};
use super::{
    Cause, Delta, Head, Instance, Life, Obligation, ObligationEvent, Origin, Recorded, Refusal, Request,
    RevisionSpec, Role, RunRecord, Shortfall, State, Undone, Work,
};
use crate::operator::DEPLOY;
use crate::package::digest;
use crate::plan::Plan;
use crate::sealed;
use crate::spec::{Edit, Spec, Tree};
use crate::time::Time;
use crate::version::OnFailure;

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

/// What the last rollback has left. It is kept until the next change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RolledBack {
    pub from: u64,
    pub to: u64,
    /// The policy has begun it, and no request.
    pub is_automatic: bool,
    /// It runs undo tasks, or a descendant may.
    pub undoes: bool,
    /// The plan that stood failed, if one did.
    pub failure: Option<Shortfall>,
    /// Of the packages and values that the instance was heading for.
    pub spec_digest: String,
    /// Of the values alone that had been set.
    pub values_digest: String,
    /// Of the trees that it had, or was heading for.
    pub tree_digests: Vec<String>,
}

fn tree_digest(tree: &Tree) -> String {
    Tree { via: Vec::new(), ..tree.clone() }.digest()
}

fn spec_digest(spec: &Spec) -> String {
    let values = spec.effective();
    let tree = tree_digest(&spec.tree);
    digest([&tree].into_iter().chain(values.iter().flat_map(|(name, value)| [name, value])))
}

/// A value from a Secret counts by its reference, so rotating the Secret does not change this.
fn values_digest(spec: &Spec) -> String {
    digest(sealed::all_shown(spec.values.clone()).iter().flat_map(|(name, value)| [name, value]))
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
    /// The rollback that has taken the instance away from this very spec, if the last change was one.
    pub fn has_left(&self, spec: &Spec) -> Option<&RolledBack> {
        self.rolled_back
            .as_ref()
            .filter(|left| left.spec_digest == spec_digest(spec) && !spec.runs_like(self.spec()))
    }

    /// Whether the last change was a rollback that has left these packages, or those of a hop on the way to them.
    pub fn has_left_packages(&self, tree: &Tree) -> bool {
        let Some(left) = &self.rolled_back else { return false };
        let was_left =
            |tree: &Tree| *tree != *self.spec().tree && left.tree_digests.contains(&tree_digest(tree));
        was_left(tree) || tree.via.iter().any(|hop| was_left(hop))
    }

    /// Whether a fleet or an Instance declares values that a rollback has left. Any change would let them back in.
    pub fn has_left_declared_values(&self) -> bool {
        let has_other_values = |left: &RolledBack| left.values_digest != values_digest(self.spec());
        self.policy.manager.is_some() && self.rolled_back.as_ref().is_some_and(has_other_values)
    }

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

    /// The objects that a run of a rollback's plan has left as a later revision than its target wrote them.
    pub(super) fn objects_beyond_rollback(&self, record: &RunRecord) -> Option<String> {
        let to = record.rollback.filter(|_| matches!(record.work, Work::Plan(_)))?.to;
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

    /// After a run has failed: queues the rollback that the policy asks for. A rollback is never rolled back.
    pub(super) fn call_for_remedy(&mut self, record: &RunRecord, delta: &mut Delta) {
        let head = &self.head;
        let is_due = head.policy.on_failure == OnFailure::Rollback
            && head.life == Life::Installed
            && head.revision.cause != Cause::Rollback
            && matches!(record.work, Work::Plan(_) | Work::MoveChildren)
            && self.last_converged.is_some()
            && head.obligations.iter().all(|it| it.work != Work::Remedy);
        let failed =
            head.obligation(record.obligation).filter(|it| it.is_required() && it.shortfall().is_some());
        if let Some(failed) = failed.filter(|_| is_due) {
            let mut remedy =
                Obligation::new(head.next_obligation, Work::Remedy, Role::Named, Cause::Rollback);
            remedy.requests.clone_from(&failed.requests);
            let head = self.head_mut(delta);
            head.next_obligation += 1;
            head.obligations.insert(0, remedy);
        }
    }

    /// Begins that rollback, unless a request has come in between. Those whom the failure has let down wait for it.
    pub(super) fn remedy(&mut self, record: &RunRecord, now: Time, delta: &mut Delta) -> Result<(), Refusal> {
        let is_as_it_was =
            self.head.revision.number == record.revision.number && self.head.state() == State::Failed;
        let remedy = self.head.obligation(record.obligation).cloned().filter(|_| is_as_it_was);
        let Some((remedy, target)) = remedy.zip(self.last_converged.clone()) else { return Ok(()) };
        self.check_reversible(target.number)?;
        self.head_mut(delta).let_down(&remedy.requests, &remedy);
        let caller =
            Caller { requests: remedy.requests, by: Some("policy".into()), ..Caller::nobody(&self.head) };
        let rollback = Rollback { to: target.number, force: false, skip_undo: false };
        Agenda::new(self, caller, now, delta).roll_back(&target.spec, rollback)?;
        let head = self.head_mut(delta);
        head.generation += 1;
        if let Some(left) = &mut head.rolled_back {
            left.is_automatic = true;
        }
        self.reconsider(delta);
        Ok(())
    }
}

impl Agenda<'_> {
    /// A rollback that is asked for again while it is unfinished goes on.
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

    /// A rollback finds steps by their revision. So a plan that a parent triggers, and that a rollback has to
    /// know of, gets a revision that is no older than the parent's.
    pub fn set_apart_for_parent(&mut self, plan: &str, parents_revision: u64) {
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

    /// A child's part in its parent's rollback. It tells whether there is any.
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

    fn roll_back(&mut self, target: &Spec, rollback: Rollback) -> Result<(), Refusal> {
        if !rollback.force {
            self.instance.check_reversible(rollback.to)?;
        }
        let head = self.instance.head.clone();
        let undone = self.stop_for_rollback(rollback);
        // The data that is there may be locked with values that were generated since.
        let spec = Arc::new(
            Spec { carried: Default::default(), ..target.clone() }.with_generated(&head.spec().generated()),
        );
        self.instance.add_revision(
            spec.clone(),
            Cause::Rollback,
            self.caller.by.clone(),
            self.now,
            self.delta,
        );
        self.instance.mark_leftovers(self.delta);
        self.revoke_earlier_permissions();
        let left = RolledBack {
            from: head.revision.number,
            to: rollback.to,
            is_automatic: false,
            undoes: !undone.is_empty()
                || head.spec().tree.children.values().any(|child| has_rollback_steps(child)),
            failure: head.failures().next().cloned(),
            spec_digest: spec_digest(head.destination()),
            values_digest: values_digest(head.destination()),
            tree_digests: [head.spec()]
                .into_iter()
                .chain(head.hops())
                .map(|it| tree_digest(&it.tree))
                .collect(),
        };
        // A second try at the same rollback still leaves what the first one left.
        let first = head.rolled_back.clone().filter(|first| first.to == rollback.to);
        let first = first.map(|first| RolledBack { is_automatic: false, ..first });
        self.head().rolled_back = Some(first.unwrap_or(left));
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

    /// Keeps a caller that repeats itself from starting again what was rolled back. A declaration is compared
    /// with its packages and values, and a check for upgrades by its packages alone.
    ///
    /// A person's rollback holds more firmly. The declaration must have been edited, and it is not enough that it comes to
    /// another version by its policy, or to another text by its Secret.
    pub fn refuse_what_was_rolled_back(
        &self,
        tree: Option<&Arc<Tree>>,
        edit: &Edit,
        request: &Request,
    ) -> Result<(), Refusal> {
        let head = &self.instance.head;
        let Some(left) = head.rolled_back.as_ref().filter(|_| !self.caller.force) else { return Ok(()) };
        let tree = tree.unwrap_or(&head.spec().tree);
        let is_unedited = |spec: &Spec| {
            let names_the_same =
                request.keeps_to_its_policy || left.tree_digests.contains(&tree_digest(tree));
            names_the_same && values_digest(spec) == left.values_digest
        };
        let undoes_the_rollback =
            |spec: &Spec| spec.tree != head.spec().tree || values_digest(spec) != values_digest(head.spec());
        let repeats = match request.origin {
            Origin::Check => head.has_left_packages(tree),
            _ if edit.exhaustive => self.next_spec(head.spec(), tree, edit).is_ok_and(|spec| {
                head.has_left(&spec).is_some()
                    || (!left.is_automatic && is_unedited(&spec) && undoes_the_rollback(&spec))
            }),
            _ => false,
        };
        if repeats {
            return Err(Refusal::RolledBack {
                name: head.id.name.clone(),
                revision: left.from,
                failure: left.failure.clone(),
            });
        }
        Ok(())
    }
}

//! Upgrades of several hops. The instance takes the first at once, and each of the others is an
//! obligation. A hop is taken in the commit that completes the plan of the one before, so it needs no
//! care after a crash, and it is held where a plan fails.
//!
//! A change that queues behind a plan with `supersede: false`, or behind a disruptive one whose window has closed,
//! is a hop too.

use std::sync::Arc;

use super::agenda::{Agenda, Caller};
use super::{Cause, Delta, Hop, Instance, Leader, Obligation, Refusal, Role, Work};
use crate::operator::Operator;
use crate::spec::{Edit, Spec, Tree};
use crate::template::Seed;
use crate::time::Time;

/// The part of an edit that one hop's package can take.
fn part_known_to(operator: &Operator, edit: &Edit) -> Edit {
    let mut known = Edit { exhaustive: false, ..edit.clone() };
    known.set.retain(|name, _| operator.takes_value(name));
    known.unset.retain(|name| operator.takes_value(name));
    known
}

fn reseeded(spec: Spec, seed: &Option<Seed>) -> Arc<Spec> {
    match seed {
        Some(seed) => Arc::new(Spec { seed: seed.clone(), ..spec }),
        None => Arc::new(spec),
    }
}

impl Agenda<'_> {
    /// Moves the instance towards the packages of `target`, and tells whether that calls for any work. With a
    /// `new_seed`, it also replaces the generated values. With a leader in `after`, it first waits for that
    /// instance's upgrade.
    pub fn move_towards(
        &mut self,
        target: &Arc<Tree>,
        edit: &Edit,
        new_seed: Option<Seed>,
        after: Option<&Leader>,
    ) -> Result<bool, Refusal> {
        let present = self.instance.head.spec().clone();
        if self.must_queue() {
            let hops = self.route(self.instance.head.destination(), target, edit, &new_seed)?;
            if let Some(leader) = after {
                self.add(Work::Follow(leader.clone()), Role::Change, Cause::Upgrade);
            }
            return Ok(self.queue(hops));
        }
        let mut hops = self.route(&present, target, edit, &new_seed)?;
        // The desired revision from now on. It stays on the present version if the first hop has to wait.
        let next = if self.must_finish_upgrade_before(&hops[0]) {
            let edit = part_known_to(present.operator(), edit);
            reseeded(self.next_spec(&present, &present.tree, &edit)?, &new_seed)
        } else if after.is_some() {
            present
        } else {
            hops.remove(0)
        };
        // A new destination ends the wait for whoever was to move first.
        self.drop_where(|obligation| matches!(obligation.work, Work::Follow(_)));
        if let Some(leader) = after {
            self.add(Work::Follow(leader.clone()), Role::Change, Cause::Upgrade);
        }
        self.replace_hops(hops, &next);
        Ok(self.revise(next) || after.is_some())
    }

    fn must_queue(&self) -> bool {
        !self.caller.force && (self.instance.protected_run().is_some() || self.would_leave_a_run_halfway())
    }

    /// Puts revisions behind all that is under way, and tells whether any of them changes anything.
    fn queue(&mut self, specs: Vec<Arc<Spec>>) -> bool {
        let mut changes = false;
        for spec in specs {
            let before = self.instance.head.destination();
            if spec == *before {
                continue;
            }
            let operator = spec.operator();
            let (plan, cause) = match spec.tree == before.tree {
                true => (operator.update_plan(), Cause::Update),
                false => (operator.upgrade_plan(), Cause::Upgrade),
            };
            let hop = Hop { queued_as: Some(plan.to_owned()), by: self.caller.by.clone(), spec };
            self.add(Work::Hop(hop), Role::Change, cause);
            changes = true;
        }
        changes
    }

    /// The spec at each version on the way, and at the target. It is never empty.
    fn route(
        &self,
        present: &Arc<Spec>,
        target: &Arc<Tree>,
        edit: &Edit,
        new_seed: &Option<Seed>,
    ) -> Result<Vec<Arc<Spec>>, Refusal> {
        let installed = &present.operator().listing;
        let stops: Vec<_> =
            target.via.iter().filter(|stop| installed.is_below(&stop.operator.listing)).collect();
        let mut hops: Vec<Arc<Spec>> = Vec::new();
        for stop in &stops {
            let before = hops.last().unwrap_or(present);
            let on_the_way =
                |refusal| Refusal::OnTheWay { hop: stop.operator.describe(), refusal: Box::new(refusal) };
            let spec =
                self.next_spec(before, stop, &part_known_to(&stop.operator, edit)).map_err(on_the_way)?;
            hops.push(reseeded(spec.carrying(before), new_seed));
        }
        // A value whose parameter only a version on the way has is not given to the target, which would
        // refuse it.
        let mut last_edit = edit.clone();
        last_edit.set.retain(|name, _| {
            target.operator.parameter(name).is_some()
                || stops.iter().all(|stop| stop.operator.parameter(name).is_none())
        });
        let arrival = if target.via.is_empty() {
            target.clone()
        } else {
            Arc::new(Tree { via: Vec::new(), ..Tree::clone(target) })
        };
        let spec = self.next_spec(hops.last().unwrap_or(present), &arrival, &last_edit)?;
        hops.push(reseeded(spec, new_seed));
        Ok(hops)
    }

    /// Whether an unfinished upgrade must complete before the instance takes this hop. An edge assumes that
    /// the version at its start is fully in place, unless the hop is there to skip that version.
    fn must_finish_upgrade_before(&self, hop: &Spec) -> bool {
        let installed = &self.instance.head.spec().operator().listing;
        let next = &hop.operator().listing;
        let is_upgrading = self.any(|it| it.role == Role::Upgrade && it.is_owed());
        is_upgrading
            && !self.caller.force
            && next.has_edges()
            && installed.is_below(next)
            && !next.skips(installed)
    }

    /// Queues `hops` in place of those that were still to come. `next` is about to become the desired
    /// revision. The requests that waited for the old hops go on waiting only if the new way ends at the same
    /// packages.
    fn replace_hops(&mut self, hops: Vec<Arc<Spec>>, next: &Spec) {
        let head = self.instance.head.clone();
        if head.hops().eq(&hops) {
            return;
        }
        let destination = hops.last().map_or(next, Arc::as_ref);
        // A later version may want a child again that an unfinished `--regenerate` no longer reaches.
        let regenerates = head.obligations.iter().any(|it| it.permissions.regenerate);
        let mut waiting = Vec::new();
        if destination.tree == head.destination().tree {
            let old = self.head().obligations.extract_if(.., |obligation| obligation.is_hop());
            waiting.extend(old.flat_map(|obligation| obligation.requests));
        }
        self.drop_where(Obligation::is_hop);
        self.revoke_earlier_permissions();
        for spec in hops {
            let hop = Hop { spec, by: self.caller.by.clone(), queued_as: None };
            let id = self.add(Work::Hop(hop), Role::Change, Cause::Upgrade);
            self.edit(id, |obligation| {
                obligation.attach(&waiting);
                obligation.permissions.regenerate |= regenerates;
            });
        }
        self.caller.requests.extend(waiting);
    }

    /// Changes values, here and in the hops that are still to come, and tells whether that calls for any work.
    pub fn edit_values(&mut self, edit: &Edit, new_seed: Option<Seed>) -> Result<bool, Refusal> {
        let head = self.instance.head.clone();
        if self.must_queue() {
            let last = head.destination();
            return Ok(self.queue(vec![reseeded(self.next_spec(last, &last.tree, edit)?, &new_seed)]));
        }
        let present = head.spec();
        // An exhaustive edit is written for the last hop, and may name parameters that the present version
        // lacks.
        let is_for_later = edit.exhaustive && head.hops().next().is_some();
        let own_edit = if is_for_later { part_known_to(present.operator(), edit) } else { edit.clone() };
        let spec = self.next_spec(present, &present.tree, &own_edit)?;
        let mut edited = Vec::new();
        for obligation in &head.obligations {
            let Work::Hop(hop) = &obligation.work else { continue };
            let takes_all = is_for_later && Arc::ptr_eq(&hop.spec, head.destination());
            let edit = if takes_all { edit.clone() } else { part_known_to(hop.spec.operator(), edit) };
            let spec = reseeded(self.next_spec(&hop.spec, &hop.spec.tree, &edit)?, &new_seed);
            if spec != hop.spec {
                edited.push((obligation.id, Hop { spec, ..hop.clone() }));
            }
        }
        if !edited.is_empty() {
            self.revoke_earlier_permissions();
        }
        for (id, hop) in edited {
            self.edit(id, |obligation| {
                obligation.work = Work::Hop(hop);
                // A later version may want a child again that the present one does not reach.
                obligation.permissions.regenerate |= new_seed.is_some();
            });
        }
        Ok(self.revise(reseeded(spec, &new_seed)))
    }
}

impl Instance {
    /// Makes a hop's spec the desired revision, for the requests that wait for the hop.
    pub(super) fn take_hop(&mut self, obligation: &Obligation, hop: &Hop, now: Time, delta: &mut Delta) {
        let head = self.head_mut(delta);
        head.obligations.retain(|other| other.id != obligation.id);
        head.generation += 1;
        if head.required().all(|other| other.is_hop() || other.work == Work::Prune) {
            head.converged_revision = Some(head.revision.number);
        }
        let caller = Caller {
            requests: obligation.requests.clone(),
            permissions: obligation.permissions,
            by: hop.by.clone(),
            first_obligation: obligation.id,
            ..Caller::nobody(&self.head)
        };
        let first_new = self.head.next_obligation;
        let mut agenda = Agenda::new(self, caller, now, delta);
        agenda.revise(hop.spec.clone());
        // The new revision also has the values that others have set meanwhile, whose plans may still be queued.
        for id in agenda.find(|other| other.is_required() && other.work != Work::Prune) {
            agenda.attach(id);
        }
        agenda.pass_on_the_timing(obligation.timing, first_new);
        self.reconsider(delta);
    }

    /// For a rehearsal: acts as if every obligation but the hops had completed.
    pub fn assume_complete(&mut self) {
        Arc::make_mut(&mut self.head).obligations.retain(Obligation::is_hop);
        self.recent_runs.clear();
    }

    /// For a rehearsal: takes the next hop at once, and tells whether there was one.
    pub fn skip_ahead(&mut self) -> bool {
        let Some(obligation) = self.head.obligations.iter().find(|obligation| obligation.is_hop()).cloned()
        else {
            return false;
        };
        if let Work::Hop(hop) = &obligation.work {
            self.assume_complete();
            self.take_hop(&obligation, hop, Time::default(), &mut Delta::default());
        }
        true
    }
}

//! Upgrades of several hops. The instance takes the first, and keeps the specs of the others in
//! `Head::walk`. Each is taken in the commit that completes the plan of the one before, so a walk
//! needs no care after a crash, and stops where a plan fails.

use std::sync::Arc;

use super::admit::Admission;
use super::{Action, Cause, Changes, Debt, Instance, Order, Receipt, Refusal, Request, Work};
use crate::operator::Operator;
use crate::run::Ending;
use crate::spec::{Edit, Spec, Tree};
use crate::time::Time;

/// The part of an edit that one hop's package can take.
fn known_to(operator: &Operator, edit: &Edit) -> Edit {
    let knows = |name: &String| operator.parameter(name).is_some();
    let set =
        edit.set.iter().filter(|(name, _)| knows(name)).map(|(name, value)| (name.clone(), value.clone()));
    Edit {
        set: set.collect(),
        unset: edit.unset.iter().filter(|name| knows(name)).cloned().collect(),
        exhaustive: false,
    }
}

impl Admission<'_> {
    /// Sets out for `target`, and tells whether that calls for any plan now.
    pub fn travel(&mut self, target: &Arc<Tree>, edit: &Edit, after: Option<&str>) -> Result<bool, Refusal> {
        let head = self.instance.head.clone();
        let installed = &head.spec.operator().listing;
        let stops: Vec<_> =
            target.via.iter().filter(|stop| installed.is_below(&stop.operator.listing)).collect();
        let mut walk: Vec<Arc<Spec>> = Vec::new();
        for stop in &stops {
            let on_the_way =
                |refusal| Refusal::OnTheWay { hop: stop.operator.describe(), refusal: Box::new(refusal) };
            let spec =
                self.next_spec(walk.last().unwrap_or(&head.spec), stop, &known_to(&stop.operator, edit));
            walk.push(Arc::new(spec.map_err(on_the_way)?));
        }
        // A value may be for a version on the way alone.
        let mut last = edit.clone();
        last.set.retain(|name, _| {
            target.operator.parameter(name).is_some()
                || stops.iter().all(|stop| stop.operator.parameter(name).is_none())
        });
        let arrival = if target.via.is_empty() {
            target.clone()
        } else {
            Arc::new(Tree { via: Vec::new(), ..Tree::clone(target) })
        };
        walk.push(Arc::new(self.next_spec(walk.last().unwrap_or(&head.spec), &arrival, &last)?));

        // An edge starts from a version whose upgrade is complete, unless it is there to skip it.
        let first = &walk[0].operator().listing;
        let waits = head.debt == Some(Debt::Upgrade)
            && !self.request.force
            && first.has_edges()
            && installed.is_below(first)
            && !first.skips(installed);
        let now = match (waits, after) {
            (true, _) => Arc::new(self.next_spec(
                &head.spec,
                &head.spec.tree,
                &known_to(head.spec.operator(), edit),
            )?),
            (false, Some(_)) => head.spec.clone(),
            (false, None) => walk.remove(0),
        };
        // A new destination ends the wait for whoever was to move first.
        let follows = |order: &Order| matches!(order.work, Work::Follow(_));
        self.drop_orders(follows);
        if self.instance.current().is_some_and(|entry| follows(&entry.order)) {
            self.halt(Ending::Cancelled);
        }
        self.set_walk(walk);
        if let Some(leader) = after {
            self.enqueue(vec![self.order(Work::Follow(leader.to_owned()), Cause::Upgrade)], 0);
            return Ok(true);
        }
        Ok(self.change(now))
    }

    /// Changes values, here and in the hops that are still to come.
    pub fn revise(&mut self, edit: &Edit) -> Result<bool, Refusal> {
        let head = self.instance.head.clone();
        // All the values at once are those of the destination, which this hop may not know.
        let is_for_later = edit.exhaustive && !head.walk.is_empty();
        let spec = match is_for_later {
            true => self.next_spec(head.destination(), &head.destination().tree, edit).and_then(|_| {
                self.next_spec(&head.spec, &head.spec.tree, &known_to(head.spec.operator(), edit))
            }),
            false => self.next_spec(&head.spec, &head.spec.tree, edit),
        }?;
        let walk = head.walk.iter().map(|hop| {
            let exhaustive = is_for_later && Arc::ptr_eq(hop, head.destination());
            self.next_spec(hop, &hop.tree, &Edit { exhaustive, ..known_to(hop.operator(), edit) })
                .map(Arc::new)
        });
        self.set_walk(walk.collect::<Result<_, _>>()?);
        Ok(self.change(Arc::new(spec)))
    }

    pub fn set_walk(&mut self, walk: Vec<Arc<Spec>>) {
        if walk != self.instance.head.walk {
            self.head().walk = walk;
        }
    }
}

impl Instance {
    /// Takes the next hop, if there is one, for the requests that waited for the last.
    pub(super) fn take_hop(&mut self, receipts: &[u64], now: Time, changes: &mut Changes) {
        const STAND_IN: u64 = 0;
        let Some(next) = self.head.walk.first().cloned() else { return };
        let (request, receipt) =
            (Request::by_user(Action::Retry), Receipt { number: STAND_IN, ..Receipt::default() });
        let mut admission = Admission { instance: self.clone(), receipt, request: &request, now, changes };
        admission.head().walk.remove(0);
        admission.change(next);
        for order in admission.head().queue.iter_mut().filter(|order| order.receipts.contains(&STAND_IN)) {
            order.receipts.retain(|number| *number != STAND_IN && !receipts.contains(number));
            order.receipts.extend(receipts);
        }
        *self = admission.instance;
    }

    /// For a rehearsal: acts as if all that runs or is queued had completed.
    pub fn assume_complete(&mut self) {
        let head = Arc::make_mut(&mut self.head);
        (head.debt, head.queue, head.unmet) = Default::default();
        self.shelf.clear();
    }

    /// For a rehearsal: takes the next hop at once, and tells whether there was one.
    pub fn skip_ahead(&mut self, receipt: u64) -> bool {
        if self.head.walk.is_empty() {
            return false;
        }
        self.assume_complete();
        self.take_hop(&[receipt], Time::default(), &mut Changes::default());
        true
    }
}

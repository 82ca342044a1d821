//! Takes orders from the queue through their runs, and keeps the receipts up to date.

use std::sync::Arc;

use super::{Changes, Entry, Instance, Life, News, Notice, Order, Receipt, Setback, Work};
use crate::operator::Operator;
use crate::plan::Plan;
use crate::run::{Ending, Event, Part, Run, RunState};
use crate::time::Time;

/// How many receipts are kept beyond those that something still depends on.
const SPARE_RECEIPTS: usize = 32;

impl Work {
    pub fn plan<'a>(&self, operator: &'a Operator) -> Option<&'a Arc<Plan>> {
        match self {
            Self::Plan(name) => operator.plans.get(name),
            Self::Prune(_) => Some(&operator.prune),
            Self::Uninstall(_) => Some(&operator.uninstall),
            Self::Follow(_) => Some(&operator.follow),
            Self::Adopt => Some(&operator.adopt),
        }
    }
}

impl Entry {
    /// Pruning, waiting and adopting are housekeeping around a plan. They are no part of the history.
    pub fn is_history(&self) -> bool {
        !matches!(self.order.work, Work::Prune(_) | Work::Follow(_) | Work::Adopt)
    }

    pub(super) fn notice(&self, part: Part, news: News) -> Notice {
        let path = [&*self.run.plan.name].into_iter().chain(self.run.path(part)).map(str::to_owned).collect();
        Notice { run: self.run.id(), path, news }
    }
}

impl Instance {
    /// Gives an event to the latest run.
    pub fn feed(&mut self, event: Event, now: Time, changes: &mut Changes) {
        let Some(entry) = self.shelf.last_mut() else { return };
        let was_open = entry.run.ending().is_none();
        let output = entry.run.on(event, now);
        changes.effects.extend(output.effects);
        changes.parts.extend(output.changed.into_iter().map(|part| (entry.run.id(), part)));
        let notices = output
            .shown
            .into_iter()
            .map(|shown| entry.notice(shown.part, News::Transition(shown.status, shown.message)));
        changes.notices.extend(notices);
        if was_open && let Some(ending) = entry.run.ending().cloned() {
            let entry = entry.clone();
            self.conclude(&entry, ending, now, changes);
        }
    }

    fn conclude(&mut self, entry: &Entry, ending: Ending, now: Time, changes: &mut Changes) {
        let (order, plan) = (&entry.order, entry.order.work.to_string());
        let head = self.head_mut(changes);
        match ending {
            Ending::Failed(cause) => self.set_back(&order.receipts, Setback::Failed { plan, cause }, changes),
            Ending::Cancelled => self.set_back(&order.receipts, Setback::Cancelled { plan }, changes),
            Ending::Superseded => {}
            Ending::Complete => {
                let up_to_date = entry.run.spec.tree == head.spec.tree;
                let settled = up_to_date && head.owed().as_ref() == Some(&order.work);
                if settled {
                    head.debt = None;
                }
                if up_to_date
                    && !head.queue.iter().any(|queued| queued.for_change && queued.work == order.work)
                {
                    head.unmet.retain(|work| *work != order.work);
                }
                head.take_ownership &=
                    !head.unmet.is_empty() || !head.queue.is_empty() || !head.walk.is_empty();
                match order.work {
                    // A walk that is to follow another instance's starts only when that wait is over.
                    Work::Plan(_)
                        if settled
                            && !head.queue.iter().any(|queued| matches!(queued.work, Work::Follow(_))) =>
                    {
                        self.take_hop(&order.receipts, now, changes)
                    }
                    Work::Plan(_) => {}
                    Work::Follow(_) => {
                        changes.retired.extend(self.shelf.pop());
                        self.take_hop(&order.receipts, now, changes);
                    }
                    Work::Prune(_) | Work::Adopt => changes.retired.extend(self.shelf.pop()),
                    Work::Uninstall(_) => head.life = Life::Gone,
                }
            }
        }
    }

    /// Opens a run for each order whose turn has come. Unless `driving`, the run stays pending,
    /// for whoever comes to drive it. The history keeps `history_limit` runs.
    pub fn advance(&mut self, driving: bool, history_limit: usize, now: Time, changes: &mut Changes) {
        while self.head.life != Life::Gone {
            match self.current().map(|entry| &entry.run.header().state) {
                Some(RunState::Pending) if driving => self.feed(Event::Start, now, changes),
                Some(_) => return,
                None => match self.head.queue.iter().position(|order| self.may_run(order)) {
                    Some(index) => self.open(index, history_limit, now, changes),
                    None => return,
                },
            }
        }
    }

    fn open(&mut self, index: usize, history_limit: usize, now: Time, changes: &mut Changes) {
        let head = self.head_mut(changes);
        let order = Arc::new(head.queue.remove(index));
        let spec = head.spec_for(&order);
        let Some(plan) = order.work.plan(spec.operator()).cloned() else {
            return self.set_back(
                &order.receipts,
                Setback::Cancelled { plan: order.work.to_string() },
                changes,
            );
        };
        let entry = Entry {
            order,
            run: Run::new(head.next_run, spec, plan, head.seed(), now),
            warnings: Arc::default(),
        };
        head.next_run += 1;
        changes.parts.insert((entry.run.id(), Part::Plan));

        // A change that stands failed outlasts runs that were merely asked for by name, and the
        // latest run outlasts a prune, after which it is shown again.
        let stalled = |old: &Entry| {
            let unfinished = matches!(old.run.ending(), Some(Ending::Failed(_) | Ending::Cancelled));
            unfinished && old.order.for_change && old.is_history() && old.order.work != entry.order.work
        };
        let keep = match (entry.is_history(), entry.order.for_change) {
            (false, _) => self.shelf.iter().rposition(Entry::is_history),
            (true, false) => self.shelf.iter().rposition(stalled),
            (true, true) => None,
        };
        let kept = keep.map(|index| self.shelf.remove(index));
        let retired = std::mem::replace(&mut self.shelf, kept.into_iter().chain([entry]).collect());
        let shelved = self.shelf.iter().filter(|entry| entry.is_history()).count();
        let archived = &mut self.head_mut(changes).archived;
        archived.extend(retired.iter().filter(|entry| entry.is_history()).map(|entry| entry.run.id()));
        archived.make_contiguous().sort_unstable();
        let excess = (archived.len() + shelved).saturating_sub(history_limit).min(archived.len());
        changes.forgotten.extend(archived.drain(..excess));
        changes.retired.extend(retired);
    }

    /// Whether a run is unfinished, or an order could start one.
    pub fn has_work(&self) -> bool {
        self.current().is_some() || self.head.queue.iter().any(|order| self.may_run(order))
    }

    pub(super) fn may_run(&self, order: &Order) -> bool {
        !self.is_held(order) && (self.head.debt.is_none() || order.settles || !order.for_change)
    }

    /// An order is held when every request that waits for it has failed at an earlier plan.
    pub(super) fn is_held(&self, order: &Order) -> bool {
        let failed = |number: &u64| self.receipt(*number).is_some_and(|receipt| receipt.setback.is_some());
        !order.receipts.is_empty() && order.receipts.iter().all(failed)
    }

    /// Whether the owed plan is running or will.
    pub(super) fn is_settling(&self) -> bool {
        self.current().is_some_and(|entry| entry.order.settles)
            || self.head.queue.iter().any(|order| order.settles && self.may_run(order))
    }

    pub fn receipt(&self, number: u64) -> Option<&Receipt> {
        self.head.receipts.iter().find(|receipt| receipt.number == number)
    }

    /// Whether a request waits for the instance to be removed.
    pub fn uninstalls(&self, number: u64) -> bool {
        let mut orders = self.shelf.iter().map(|entry| &*entry.order).chain(&self.head.queue);
        orders.any(|order| matches!(order.work, Work::Uninstall(_)) && order.receipts.contains(&number))
    }

    /// How a request has ended; `None` while it has not.
    pub fn outcome(&self, number: u64) -> Option<Result<(), Setback>> {
        let Some(receipt) = self.receipt(number) else { return Some(Ok(())) };
        let is_awaited = |entry: &Entry| {
            let header = entry.run.header();
            entry.order.receipts.contains(&number) || receipt.stops == Some((header.id, header.round))
        };
        let mut queued = self.head.queue.iter().filter(|order| order.receipts.contains(&number)).peekable();
        if self.current().is_some_and(is_awaited) {
            None
        } else if let Some(setback) = &receipt.setback {
            Some(Err(setback.clone()))
        } else if queued.peek().is_none() {
            Some(Ok(()))
        } else if queued.any(|order| self.may_run(order)) || self.is_settling() {
            None
        } else {
            Some(Err(Setback::Held { plan: self.head.owed()?.to_string() }))
        }
    }

    /// How the changes that have been asked for so far have ended; `None` while one goes on.
    pub fn convergence(&self) -> Option<Result<(), Setback>> {
        let queued = self.head.queue.iter().filter(|order| self.may_run(order));
        if self
            .current()
            .map(|entry| &*entry.order)
            .into_iter()
            .chain(queued)
            .any(|order| order.for_change || order.settles)
        {
            return None;
        }
        let Some(work) = self.head.unmet.first() else { return Some(Ok(())) };
        let (plan, last) = (work.to_string(), self.shelf.iter().rfind(|entry| entry.order.work == *work));
        Some(Err(match last.and_then(|entry| entry.run.ending()) {
            Some(Ending::Failed(cause)) => Setback::Failed { plan, cause: cause.clone() },
            _ => Setback::Cancelled { plan },
        }))
    }

    pub(super) fn set_back(&mut self, numbers: &[u64], setback: Setback, changes: &mut Changes) {
        for receipt in
            self.head_mut(changes).receipts.iter_mut().filter(|receipt| numbers.contains(&receipt.number))
        {
            receipt.setback.get_or_insert_with(|| setback.clone());
        }
    }

    pub(super) fn file_receipt(&mut self, receipt: Receipt, changes: &mut Changes) {
        let orders = self.shelf.iter().map(|entry| &*entry.order).chain(&self.head.queue);
        let in_use: Vec<u64> = orders.flat_map(|order| order.receipts.clone()).collect();
        let head = self.head_mut(changes);
        head.next_receipt = head.next_receipt.max(receipt.number + 1);
        head.receipts.retain(|old| old.number != receipt.number);
        head.receipts.push(receipt);
        // The parent's latest run may repeat its requests at any time, and must be recognised.
        let parent_run = |receipt: &Receipt| receipt.parent_run.map(|(run, _)| run);
        let latest = head.receipts.iter().rev().find_map(parent_run);
        let spare_from = head.receipts.len().saturating_sub(SPARE_RECEIPTS);
        let needed = |receipt: &Receipt| {
            in_use.contains(&receipt.number) || (latest.is_some() && parent_run(receipt) == latest)
        };
        head.receipts.extract_if(..spare_from, |receipt| !needed(receipt)).for_each(drop);
    }
}

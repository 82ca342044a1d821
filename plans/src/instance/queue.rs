//! Puts an admitted request's orders in the queue: merging duplicates, superseding the running
//! plan, and taking up again what an earlier request left unfinished.

use std::sync::Arc;

use super::admit::{Admission, runs_alike};
use super::{Cause, Debt, Entry, Life, Order, Setback, Work};
use crate::run::{Ending, Event, Part, RunState};

impl Admission<'_> {
    pub fn order(&self, work: Work, cause: Cause) -> Order {
        let (receipts, overrides) = (vec![self.receipt.number], Default::default());
        Order {
            work,
            cause,
            receipts,
            for_change: true,
            by_name: false,
            settles: false,
            overrides,
            pinned: None,
        }
    }

    /// Queues what a change calls for: the owed plan if `settle`, and then `works`.
    pub fn owe(&mut self, cause: Cause, settle: bool, works: Vec<Work>) {
        let mut orders: Vec<Order> = Vec::new();
        if let Some(owed) = self.instance.head.owed().filter(|_| settle) {
            let mut order = Order { settles: true, ..self.order(owed, cause) };
            let earlier = self.head().queue.extract_if(.., |order| order.settles && order.for_change);
            order.receipts.extend(earlier.flat_map(|order| order.receipts));
            orders.push(order);
        }
        for work in works {
            if orders.iter().all(|order| order.work != work) {
                orders.push(self.order(work, cause));
            }
        }
        let unmet = &mut self.head().unmet;
        for order in &orders {
            if order.settles {
                unmet.retain(|work| *work != order.work);
                unmet.insert(0, order.work.clone());
            } else if !unmet.contains(&order.work) {
                unmet.push(order.work.clone());
            }
        }

        // The latest run's place is taken by the order for the same plan, if it runs or has failed.
        let latest = self.instance.shelf.last().filter(|entry| entry.run.ending() != Some(&Ending::Complete));
        let latest =
            latest.filter(|entry| entry.order.pinned.is_none() || !settle).map(|entry| entry.order.clone());
        let replaces = |order: &Order| {
            latest.as_ref().is_some_and(|old| old.work == order.work || (old.settles && order.settles))
        };
        let heir = orders.iter().position(replaces);
        if let Some((heir, old)) = heir.zip(latest).filter(|_| self.is_going()) {
            // Whoever asked for values of their own will not get them from the new run.
            if old.overrides.is_empty() {
                orders[heir].receipts.extend(&old.receipts);
                orders[heir].by_name |= old.by_name;
            }
            self.halt(if old.overrides.is_empty() { Ending::Superseded } else { Ending::Cancelled });
        }
        self.force();
        let urgent =
            if self.request.force { orders.len() } else { heir.map_or(usize::from(settle), |heir| heir + 1) };
        self.enqueue(orders, urgent);
        self.adopt_blocked();
    }

    /// Adds orders to the queue, the first `urgent` of them at its front.
    pub fn enqueue(&mut self, orders: Vec<Order>, urgent: usize) {
        orders.iter().for_each(|order| self.name_on_receipt(&order.work));
        let force = self.request.force;
        let queue = &mut self.head().queue;
        let mut front =
            if force { 0 } else { queue.iter().take_while(|order| order.pinned.is_some()).count() };
        for (index, mut order) in orders.into_iter().enumerate() {
            let same = |old: &Order| {
                old.work == order.work && old.overrides == order.overrides && old.pinned.is_none()
            };
            let mut place = queue.len();
            if let Some(duplicate) = queue.iter().position(same) {
                order = merge(queue.remove(duplicate), order);
                place = duplicate;
            }
            if index < urgent {
                place = front.min(queue.len());
                front += 1;
            }
            queue.insert(place, order);
        }
    }

    /// Makes this request wait for the changes' plans that were held, and so releases them.
    pub fn adopt_blocked(&mut self) {
        let blocked = |order: &Order| order.for_change && !self.instance.may_run(order);
        let blocked: Vec<_> = self.instance.head.queue.iter().map(blocked).collect();
        self.attach_to_queued(&blocked);
        // A prune that is released must still come after every plan, this request's included.
        if blocked.contains(&true) {
            self.head().queue.sort_by_key(|order| matches!(order.work, Work::Prune(_)));
        }
    }

    /// Makes this request wait for every change that is under way.
    pub fn join(&mut self) {
        if self.is_going() && self.instance.current().is_some_and(|entry| entry.order.for_change) {
            self.attach_to_current();
        }
        let live = |order: &Order| order.for_change && !self.instance.is_held(order);
        let live: Vec<_> = self.instance.head.queue.iter().map(live).collect();
        self.attach_to_queued(&live);
    }

    /// Sees to it that all unmet work is running or queued, and makes this request wait for it.
    pub fn revive(&mut self) {
        let head = self.instance.head.clone();
        let running = self.instance.current().filter(|_| self.is_going()).map(|entry| &entry.order);
        let taken = |work: &Work| {
            running
                .map(|order| &**order)
                .into_iter()
                .chain(&head.queue)
                .any(|o| o.for_change && o.work == *work)
        };
        let mut missing: Vec<_> = head.unmet.iter().filter(|work| !taken(work)).cloned().collect();
        self.join();
        if missing.first().is_some_and(|first| {
            self.resume_where(|entry| entry.order.for_change && entry.order.work == *first)
        }) {
            missing.remove(0);
        }
        let cause = match (head.life, head.debt) {
            (Life::Leaving | Life::Gone, _) => Cause::Uninstall,
            (Life::Installed, Some(Debt::FirstDeploy)) => Cause::Install,
            (Life::Installed, Some(Debt::Upgrade)) => Cause::Upgrade,
            (Life::Installed, None) => Cause::Update,
        };
        let order = |work| Order { settles: head.owed().as_ref() == Some(&work), ..self.order(work, cause) };
        let orders: Vec<_> = missing.into_iter().map(order).collect();
        if !orders.is_empty() {
            let urgent = orders.len();
            self.enqueue(orders, urgent);
        }
        self.adopt_blocked();
    }

    /// Resumes the latest shelved run that failed or was cancelled and is `wanted`, if nothing runs.
    /// A change's run is passed over once the spec has moved on, since it would undo that.
    pub fn resume_where(&mut self, wanted: impl Fn(&Entry) -> bool) -> bool {
        let instance = &self.instance;
        let resumable = |entry: &Entry| {
            let stalled = matches!(entry.run.ending(), Some(Ending::Failed(_) | Ending::Cancelled));
            stalled
                && runs_alike(&entry.run.spec, &instance.head.spec.with(&entry.order.overrides))
                && wanted(entry)
        };
        let Some(index) = instance.shelf.iter().rposition(resumable).filter(|_| instance.current().is_none())
        else {
            return false;
        };
        let entry = self.instance.shelf.remove(index);
        let waiting = entry.order.receipts.clone();
        self.instance.shelf.push(entry);
        self.head()
            .receipts
            .iter_mut()
            .filter(|r| waiting.contains(&r.number))
            .for_each(|r| r.setback = None);
        self.instance.feed(Event::Resume, self.now, self.changes);
        self.attach_to_current();
        // What was held behind the run is free now, and this request waits for that too.
        self.join();
        true
    }

    pub fn attach_to_current(&mut self) {
        let Some(entry) = self.instance.shelf.last_mut() else { return };
        attach(Arc::make_mut(&mut entry.order), self.receipt.number);
        self.changes.parts.insert((entry.run.id(), Part::Plan));
        let work = entry.order.work.clone();
        self.name_on_receipt(&work);
    }

    fn attach_to_queued(&mut self, which: &[bool]) {
        for index in (0..which.len()).filter(|&index| which[index]) {
            let number = self.receipt.number;
            let order = &mut self.head().queue[index];
            attach(order, number);
            let work = order.work.clone();
            self.name_on_receipt(&work);
        }
    }

    fn name_on_receipt(&mut self, work: &Work) {
        if !self.receipt.plans.contains(&work.to_string()) {
            self.receipt.plans.push(work.to_string());
        }
    }

    /// Takes orders out of the queue, and tells those who wait for them.
    pub fn drop_orders(&mut self, unwanted: impl Fn(&Order) -> bool) {
        if self.instance.head.queue.iter().any(&unwanted) {
            let dropped: Vec<_> = self.head().queue.extract_if(.., |order| unwanted(order)).collect();
            for order in dropped {
                self.instance.set_back(
                    &order.receipts,
                    Setback::Cancelled { plan: order.work.to_string() },
                    self.changes,
                );
            }
        }
    }

    /// Tells the current run to stop, and gives its id and round.
    pub fn halt(&mut self, ending: Ending) -> Option<(u64, u32)> {
        let header = self.instance.current()?.run.header();
        let stops = (header.id, header.round);
        self.instance.feed(Event::Halt(ending), self.now, self.changes);
        Some(stops)
    }

    pub fn force(&mut self) {
        if self.request.force {
            self.halt(Ending::Cancelled);
        }
    }

    /// Whether there is a run that has not been told to stop.
    fn is_going(&self) -> bool {
        self.instance
            .current()
            .is_some_and(|entry| !matches!(entry.run.header().state, RunState::Stopping(_)))
    }
}

fn attach(order: &mut Order, receipt: u64) {
    if !order.receipts.contains(&receipt) {
        order.receipts.push(receipt);
    }
}

fn merge(mut old: Order, new: Order) -> Order {
    new.receipts.iter().for_each(|&receipt| attach(&mut old, receipt));
    Order {
        for_change: old.for_change || new.for_change,
        by_name: old.by_name || new.by_name,
        settles: old.settles || new.settles,
        cause: if new.settles && new.for_change { new.cause } else { old.cause },
        ..old
    }
}

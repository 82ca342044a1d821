//! Admission: which plans a request owes, or why it is refused.

use std::collections::VecDeque;
use std::sync::Arc;

use super::request::{Action, Origin, Refusal, Request};
use super::{Cause, Changes, Debt, Head, Instance, Life, Order, Receipt, Setback, Sweep, Work};
use crate::names::{InstanceId, check_label};
use crate::operator::{CLEANUP, Operator, UPDATE};
use crate::params::{Mutability, ValueError, Values};
use crate::problem::suggest;
use crate::run::{Ending, RunState};
use crate::spec::{Edit, Spec, Tree};
use crate::template::Seed;
use crate::time::Time;
use crate::version::{Policy, PolicyEdit};

pub struct Admitted {
    pub instance: Instance,
    /// `None` if the request found nothing to do, in which case nothing need be stored.
    pub receipt: Option<u64>,
}

/// Decides on a request. `entropy` is used only if the instance is new. On a refusal, `changes` is
/// as it was: every check comes before the first change.
pub fn admit(
    before: Option<&Instance>,
    id: &InstanceId,
    entropy: &str,
    request: &Request,
    now: Time,
    changes: &mut Changes,
) -> Result<Admitted, Refusal> {
    if let (Some(before), Action::Advise(outlook)) = (before, &request.action) {
        let mut instance = before.clone();
        instance.head_mut(changes).outlook.clone_from(outlook);
        return Ok(Admitted { instance, receipt: None });
    }
    let instance = match before {
        Some(instance) => instance.clone(),
        None => create(id, Seed { secret: entropy.to_owned(), born: now }, request)?,
    };
    let parent_run = match request.origin {
        Origin::Parent { run, round, .. } => Some((run, round)),
        Origin::User => None,
    };
    let earlier =
        instance.head.receipts.iter().find(|receipt| receipt.key.is_some() && receipt.key == request.key);
    let number = match earlier {
        Some(earlier) if earlier.parent_run < parent_run && earlier.setback.is_some() => earlier.number,
        Some(earlier) => return Ok(Admitted { receipt: Some(earlier.number), instance }),
        None => instance.head.next_receipt,
    };
    check_origin(&instance.head, request)?;

    let receipt = Receipt { number, key: request.key.clone(), parent_run, ..Receipt::default() };
    let (head_before, was_changed) = (instance.head.clone(), changes.head);
    let mut admission = Admission { instance, receipt, request, now, changes };
    if before.is_none() && request.adopt {
        admission.head().debt = None;
        admission.owe(Cause::Install, false, vec![Work::Adopt]);
    } else if before.is_none() {
        admission.owe(Cause::Install, true, Vec::new());
    } else {
        admission.decide()?;
    }
    let Admission { mut instance, receipt, changes, .. } = admission;
    let did_nothing =
        Arc::ptr_eq(&head_before, &instance.head) && receipt.plans.is_empty() && receipt.stops.is_none();
    if did_nothing {
        changes.head = was_changed;
        return Ok(Admitted { instance, receipt: None });
    }
    instance.head_mut(changes).take_ownership |= request.take_ownership;
    instance.file_receipt(receipt, changes);
    Ok(Admitted { instance, receipt: Some(number) })
}

fn create(id: &InstanceId, seed: Seed, request: &Request) -> Result<Instance, Refusal> {
    let (tree, edit, catalogs, policy, create_namespace) = match &request.action {
        Action::Install { tree, edit, catalogs, policy, create_namespace } => {
            (tree, edit.clone(), catalogs.clone(), Policy::default().edited(policy), *create_namespace)
        }
        Action::Converge { tree, values } => (tree, exactly(values), Vec::new(), Policy::default(), false),
        _ => return Err(Refusal::NotFound(id.clone())),
    };
    for (what, name) in [("a namespace", &id.namespace), ("an instance", &id.name)] {
        check_label(name).map_err(|why| Refusal::BadName { what, name: name.clone(), why })?;
    }
    let head = Head {
        id: id.clone(),
        uid: crate::package::digest(["uid", &seed.secret])[..32].to_owned(),
        lineage: lineage(request).to_vec(),
        children: Vec::new(),
        spec: Arc::new(Spec { seed, ..Spec::next(id, None, tree.clone(), &edit).map_err(Refusal::Values)? }),
        walk: Vec::new(),
        catalogs,
        policy,
        outlook: None,
        life: Life::Installed,
        debt: Some(Debt::FirstDeploy),
        unmet: Vec::new(),
        queue: Vec::new(),
        receipts: Vec::new(),
        next_receipt: 1,
        next_run: 1,
        archived: VecDeque::new(),
        create_namespace,
        take_ownership: false,
    };
    Ok(Instance {
        head: Arc::new(head),
        shelf: Vec::new(),
        inventory: Default::default(),
        pipes: Default::default(),
    })
}

fn exactly(values: &Values) -> Edit {
    Edit { set: values.clone(), unset: Vec::new(), exhaustive: true }
}

fn lineage(request: &Request) -> &[String] {
    match &request.origin {
        Origin::Parent { lineage, .. } => lineage,
        Origin::User => &[],
    }
}

/// A parent may speak only to its own child, and a user may not change a child.
fn check_origin(head: &Head, request: &Request) -> Result<(), Refusal> {
    let (name, parent) = (head.id.name.clone(), head.parent().map(str::to_owned));
    let only_runs = matches!(
        request.action,
        Action::Trigger { .. } | Action::Cancel | Action::Retry | Action::Withdraw { .. }
    );
    let ends = matches!(
        request.action,
        Action::Cancel | Action::Retry | Action::Uninstall(_) | Action::Withdraw { .. }
    );
    match (&request.origin, parent) {
        (Origin::Parent { lineage, .. }, owner) if *lineage != head.lineage => {
            Err(Refusal::NameTaken { name, owner })
        }
        (Origin::User, Some(parent)) if !only_runs => Err(Refusal::IsChild { name, parent }),
        _ if head.life != Life::Installed && !ends => Err(Refusal::Leaving(name)),
        _ => Ok(()),
    }
}

/// Refuses a move to a lower version.
pub fn check_direction(from: &Operator, to: &Operator) -> Result<(), Refusal> {
    let (from, to) = (&from.listing, &to.listing);
    match to.is_below(from) {
        true => Err(Refusal::Downgrade { from: from.to_string(), to: to.to_string() }),
        false => Ok(()),
    }
}

pub(super) struct Admission<'a> {
    pub instance: Instance,
    pub receipt: Receipt,
    pub request: &'a Request,
    pub now: Time,
    pub changes: &'a mut Changes,
}

impl Admission<'_> {
    pub fn head(&mut self) -> &mut Head {
        self.instance.head_mut(self.changes)
    }

    fn decide(&mut self) -> Result<(), Refusal> {
        match &self.request.action {
            Action::Install { tree, edit, catalogs, policy, create_namespace } => {
                let (head, edit) = (self.instance.head.clone(), Edit { exhaustive: true, ..edit.clone() });
                let same =
                    self.next_spec(&head.spec, tree, &edit).is_ok_and(|spec| runs_alike(&spec, &head.spec));
                if !same {
                    return Err(Refusal::Exists {
                        name: head.id.name.clone(),
                        installed: head.spec.operator().describe(),
                    });
                }
                if *create_namespace && head.debt == Some(Debt::FirstDeploy) {
                    self.head().create_namespace = true;
                }
                self.repeat();
                self.remember(catalogs, policy);
            }
            Action::Change { tree, edit, catalogs, allow_downgrade, prune, policy, after } => {
                let calls_for_a_plan = match tree {
                    Some(tree) => {
                        let installed = self.instance.head.spec.operator();
                        if !allow_downgrade && installed.listing.name == tree.operator.listing.name {
                            check_direction(installed, &tree.operator)?;
                        }
                        self.travel(tree, edit, after.as_deref())?
                    }
                    None => self.revise(edit)?,
                };
                if !calls_for_a_plan && (tree.is_some() || self.request.force) {
                    self.repeat();
                }
                self.remember(catalogs, policy);
                prune.iter().for_each(|&sweep| self.prune(sweep));
            }
            Action::Converge { tree, values } => {
                self.travel(tree, &exactly(values), None)?;
                self.revive();
            }
            Action::Advise(_) => {}
            Action::Trigger { plan, values } => self.trigger(plan, values)?,
            Action::Cancel => self.cancel(),
            Action::Retry => self.retry()?,
            Action::Prune(sweep) => self.prune(*sweep),
            Action::Uninstall(sweep) => self.uninstall(*sweep),
            Action::Withdraw { prefix } => self.withdraw(prefix),
        }
        Ok(())
    }

    fn remember(&mut self, catalogs: &[String], edit: &PolicyEdit) {
        if !catalogs.is_empty() && catalogs != self.instance.head.catalogs {
            self.head().catalogs = catalogs.to_vec();
        }
        let policy = self.instance.head.policy.edited(edit);
        if policy != self.instance.head.policy {
            self.head().policy = policy;
        }
    }

    pub fn next_spec(&self, before: &Spec, tree: &Arc<Tree>, edit: &Edit) -> Result<Spec, Refusal> {
        let (id, installed, offered) = (
            &self.instance.head.id,
            before.operator().listing.name.clone(),
            tree.operator.listing.name.clone(),
        );
        if installed != offered {
            return Err(Refusal::OtherOperator { name: id.name.clone(), installed, offered });
        }
        Spec::next(id, Some(before), tree.clone(), edit).map_err(Refusal::Values)
    }

    /// Takes on a new spec, and tells whether that calls for any plan.
    pub fn change(&mut self, spec: Arc<Spec>) -> bool {
        let old = self.instance.head.spec.clone();
        if spec == old {
            return false;
        }
        let (upgrades, in_debt) = (spec.tree != old.tree, self.instance.head.debt.is_some());
        let before = old.settings();
        let changed: Vec<_> = spec.changed_since(&before).collect();
        // An owed plan runs with the new values anyway, so then only a named trigger adds to it.
        let fallback = Some(spec.operator().first_plan_of(&[UPDATE])).filter(|_| !in_debt);
        let plans = changed.iter().filter_map(|parameter| parameter.trigger.as_deref().or(fallback));
        let plans = plans.map(|plan| Work::Plan(plan.to_owned())).collect();

        if upgrades {
            self.leave_version(&spec);
        }
        self.head().spec = spec.clone();
        self.instance.mark_leftovers(self.changes);
        if !upgrades && changed.is_empty() {
            return false;
        }
        self.owe(if upgrades { Cause::Upgrade } else { Cause::Update }, upgrades || in_debt, plans);
        true
    }

    /// Deals with what is queued under the old version, and takes on the debt of the new one.
    fn leave_version(&mut self, next: &Spec) {
        let (old, owed) = (self.instance.head.spec.clone(), self.instance.head.owed());
        let exists =
            |work: &Work| !matches!(work, Work::Plan(plan) if !next.operator().plans.contains_key(plan));
        let head = self.head();
        for order in head.queue.iter_mut().filter(|order| !order.for_change && owed.is_none()) {
            order.pinned.get_or_insert_with(|| old.clone());
        }
        head.unmet.retain(|work| exists(work) && Some(work) != owed.as_ref());
        head.outlook = None;
        head.debt.get_or_insert(Debt::Upgrade);
        let stays = |order: &Order| order.pinned.is_some() || order.settles || exists(&order.work);
        // The upgrade stands in for a change's plan that has gone, and takes over those who wait for it.
        head.queue
            .iter_mut()
            .filter(|order| !stays(order) && order.for_change)
            .for_each(|order| order.settles = true);
        self.drop_orders(|order| !stays(order));
    }

    /// The same install or upgrade again: wait for what the first one owes.
    fn repeat(&mut self) {
        if self.request.force || self.request.take_ownership {
            self.force();
            return self.revive();
        }
        self.join();
        if let Some(owed) = self.instance.head.owed().filter(|_| !self.instance.is_settling()) {
            self.receipt.plans = vec![owed.to_string()];
            self.receipt.setback = Some(Setback::Held { plan: owed.to_string() });
        }
    }

    fn trigger(&mut self, plan: &str, values: &Values) -> Result<(), Refusal> {
        let spec = self.instance.head.spec.clone();
        let (operator, mut errors) = (spec.operator(), Vec::new());
        if !operator.plans.contains_key(plan) {
            let help = suggest(plan, operator.plans.keys().map(String::as_str));
            return Err(Refusal::NoPlan { plan: plan.to_owned(), help });
        }
        let overrides = operator.accept(values, &mut errors);
        let fixed =
            operator.parameters.iter().filter(|parameter| parameter.mutability != Mutability::Mutable);
        let altered =
            fixed.filter(|p| overrides.get(&p.name).is_some_and(|value| value != p.effective(&spec.values)));
        errors.extend(altered.map(|parameter| ValueError::Immutable(parameter.name.clone())));
        if !errors.is_empty() {
            return Err(Refusal::Values(errors));
        }
        // A parent that is retried asks again, and the run that failed it goes on.
        let number = self.receipt.number;
        if self.resume_where(|entry| entry.order.receipts.contains(&number)) {
            return Ok(());
        }
        self.force();
        let work = Work::Plan(plan.to_owned());
        let settles = self.instance.head.owed().as_ref() == Some(&work);
        let order = Order {
            by_name: true,
            for_change: false,
            settles,
            overrides,
            ..self.order(work, Cause::Trigger)
        };
        self.enqueue(vec![order], usize::from(self.request.force));
        if settles {
            self.adopt_blocked();
        }
        Ok(())
    }

    fn cancel(&mut self) {
        self.receipt.stops = self.halt(Ending::Cancelled);
        if self.request.force {
            self.set_walk(Vec::new());
            self.drop_orders(|order| matches!(order.work, Work::Follow(_)));
        }
        if self.request.force && self.instance.head.debt == Some(Debt::Upgrade) {
            self.drop_orders(|order| order.settles);
            let (owed, head) = (self.instance.head.owed(), self.head());
            head.debt = None;
            head.unmet.retain(|work| Some(work) != owed.as_ref());
            // What stood behind the debt goes on, and is not held for the requests that have been let down.
            let failed = self.instance.head.receipts.iter().filter(|receipt| receipt.setback.is_some());
            let stopping = self.instance.current().into_iter().flat_map(|entry| entry.order.receipts.clone());
            let let_down: Vec<_> = failed.map(|receipt| receipt.number).chain(stopping).collect();
            for order in self.head().queue.iter_mut().filter(|order| order.for_change) {
                order.receipts.retain(|number| !let_down.contains(number));
            }
        }
    }

    fn retry(&mut self) -> Result<(), Refusal> {
        let name = self.instance.head.id.name.clone();
        match self.instance.current().map(|entry| entry.run.header().state.clone()) {
            Some(RunState::Stopping(_)) => return Err(Refusal::Stopping(name)),
            Some(_) => self.attach_to_current(),
            None if self.resume_where(|_| true) => self.adopt_blocked(),
            None if self.instance.head.debt.is_some() || !self.instance.head.queue.is_empty() => {
                self.revive()
            }
            None => return Err(Refusal::NothingToRetry(name)),
        }
        Ok(())
    }

    fn prune(&mut self, sweep: Sweep) {
        let work = Work::Prune(sweep);
        let mut order = self.order(work.clone(), Cause::Update);
        // It must come after every plan that is queued, so an earlier one moves to the end.
        let earlier = self.head().queue.extract_if(.., |order| order.work == work);
        order.receipts.extend(earlier.flat_map(|order| order.receipts));
        self.enqueue(vec![order], 0);
    }

    fn uninstall(&mut self, sweep: Sweep) {
        let (head, cleanup) = (&self.instance.head, Work::Plan(CLEANUP.to_owned()));
        let cleans = match head.life {
            Life::Installed => head.spec.operator().plans.contains_key(CLEANUP),
            Life::Leaving | Life::Gone => head.unmet.contains(&cleanup),
        };
        let works: Vec<_> = (cleans && !sweep.skip_cleanup)
            .then_some(cleanup)
            .into_iter()
            .chain([Work::Uninstall(sweep)])
            .collect();
        if head.life == Life::Installed || head.unmet != works {
            self.halt(Ending::Cancelled);
            self.drop_orders(|_| true);
            let head = self.head();
            (head.life, head.debt, head.create_namespace) = (Life::Leaving, None, false);
            (head.walk, head.outlook) = Default::default();
            head.unmet.clone_from(&works);
            let orders =
                works.into_iter().map(|work| Order { by_name: true, ..self.order(work, Cause::Uninstall) });
            self.enqueue(orders.collect(), 0);
        } else {
            self.revive();
        }
    }

    fn withdraw(&mut self, prefix: &str) {
        let theirs = |receipt: &&Receipt| receipt.key.as_ref().is_some_and(|key| key.starts_with(prefix));
        let numbers: Vec<_> =
            self.instance.head.receipts.iter().filter(theirs).map(|receipt| receipt.number).collect();
        let serves = |order: &Order| order.receipts.iter().any(|number| numbers.contains(number));
        // A change's plans stay queued, held until the parent asks again.
        let queued: Vec<_> = self.instance.head.queue.iter().filter(|order| serves(order)).cloned().collect();
        for order in queued {
            let served: Vec<_> =
                numbers.iter().copied().filter(|number| order.receipts.contains(number)).collect();
            self.instance.set_back(
                &served,
                Setback::Cancelled { plan: order.work.to_string() },
                self.changes,
            );
        }
        self.drop_orders(|order| {
            !order.for_change && order.receipts.iter().all(|n| numbers.contains(n)) && serves(order)
        });
        if self.instance.current().is_some_and(|entry| serves(&entry.order)) {
            self.receipt.stops = self.halt(Ending::Cancelled);
        }
    }
}

/// Whether a run would do the same under either spec.
pub(super) fn runs_alike(a: &Spec, b: &Spec) -> bool {
    a.tree == b.tree && a.settings().effective == b.settings().effective
}

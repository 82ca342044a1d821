//! Format 1 spread outstanding work over a debt, a list of unmet work, a queue, a walk and the runs.
//! This gathers it into one list of obligations.

use phaseline_plans::instance::{
    Cause, Hop, Leader, Obligation, Permissions, Progress, Role, Shortfall, Standing, Work,
};
use phaseline_plans::operator::DEPLOY;

use super::revisions::Revisions;
use super::rows::{OldDebt, OldHead, OldOrder, OldRun, OldSetback, OldWork};
use crate::format::Operators;
use crate::format::objects::RefRow;
use crate::format::run::{EndingRow, StateRow};
use crate::store::StoreError;

pub(super) fn work_of(old: &OldWork) -> Work {
    match old {
        OldWork::Plan(name) => Work::Plan(name.clone()),
        OldWork::Follow(name) => Work::Follow(Leader { name: name.clone(), leaves: None }),
        OldWork::Adopt => Work::Adopt,
        OldWork::Prune { .. } => Work::Prune,
        OldWork::Uninstall { .. } => Work::Uninstall,
    }
}

pub(super) fn permissions_of(old: &OldWork) -> Permissions {
    match *old {
        OldWork::Prune { purge, skip_cleanup } | OldWork::Uninstall { purge, skip_cleanup } => {
            Permissions { purge, skip_cleanup, ..Permissions::default() }
        }
        OldWork::Plan(_) | OldWork::Follow(_) | OldWork::Adopt => Permissions::default(),
    }
}

/// How a run ended or is ending, if it is not by completing.
fn shortfall(run: &OldRun) -> Option<Shortfall> {
    let (StateRow::Finished { ending, .. } | StateRow::Stopping(ending)) = &run.state else { return None };
    let cause = match ending {
        EndingRow::Complete | EndingRow::Superseded => return None,
        EndingRow::Failed(cause) => Some(cause.clone()),
        EndingRow::Cancelled => None,
    };
    Some(Shortfall { plan: work_of(&run.order.work).to_string(), cause })
}

pub(super) struct Obligations<'a> {
    head: &'a OldHead,
    runs: &'a [OldRun],
    revisions: &'a Revisions,
    /// The work that pays the debt, and the role that it gets.
    owed: Option<(OldWork, Role)>,
    list: Vec<Obligation>,
}

impl<'a> Obligations<'a> {
    pub fn gather(
        head: &'a OldHead,
        runs: &'a [OldRun],
        revisions: &'a Revisions,
        operators: &Operators,
    ) -> Result<Vec<Obligation>, StoreError> {
        let owed = head.debt.map(|debt| match debt {
            OldDebt::FirstDeploy => (OldWork::Plan(DEPLOY.into()), Role::Install),
            OldDebt::Upgrade => {
                (OldWork::Plan(revisions.desired().spec.operator().upgrade_plan().into()), Role::Upgrade)
            }
        });
        let mut all = Self { head, runs, revisions, owed, list: Vec::new() };
        all.add_the_open_run();
        all.add_what_stands_failed();
        all.add_the_queue(|order| !matches!(order.work, OldWork::Prune { .. }));
        all.add_the_hops(operators)?;
        all.add_the_queue(|order| matches!(order.work, OldWork::Prune { .. }));
        Ok(all.list)
    }

    fn role(&self, work: &OldWork, is_required: bool) -> Role {
        match &self.owed {
            _ if !is_required => Role::Named,
            _ if *work == OldWork::Adopt => Role::Install,
            Some((owed, role)) if owed == work => *role,
            _ => Role::Change,
        }
    }

    fn has_failed(&self, receipt: u64) -> bool {
        self.head.receipts.iter().any(|it| it.number == receipt && it.setback.is_some())
    }

    /// A run with one-run values made a change good in format 1, and no longer does.
    fn is_required(&self, order: &OldOrder) -> bool {
        let makes_good =
            order.overrides.is_empty() && order.pinned.is_none() && self.head.unmet.contains(&order.work);
        order.for_change || makes_good
    }

    fn push(
        &mut self,
        work: &OldWork,
        is_required: bool,
        order: Option<&OldOrder>,
        progress: Progress,
    ) -> &mut Obligation {
        let role = self.role(work, is_required);
        let default_cause = if self.head.leaving { Cause::Uninstall } else { self.revisions.desired().cause };
        let cause = order.map_or(default_cause, |order| order.cause);
        let mut obligation = Obligation::new(self.list.len() as u64 + 1, work_of(work), role, cause);
        obligation.progress = progress;
        obligation.permissions = permissions_of(work);
        obligation.by_name = self.head.leaving;
        if let Some(order) = order {
            obligation.requests =
                order.receipts.iter().copied().filter(|number| !self.has_failed(*number)).collect();
            obligation.by_name = order.by_name;
            obligation.overrides = order.overrides.clone();
            obligation.pinned = order.pinned.as_ref().map(|spec| self.revisions.with_spec(spec));
            let receipts =
                self.head.receipts.iter().filter(|receipt| order.receipts.contains(&receipt.number));
            obligation.kept = receipts.flat_map(|receipt| &receipt.kept).map(RefRow::decode).collect();
            // The flag outlived failed requests, so only work that somebody still waits for keeps it.
            obligation.permissions.take_ownership =
                self.head.take_ownership && !obligation.requests.is_empty();
        }
        self.list.push(obligation);
        let last = self.list.len() - 1;
        &mut self.list[last]
    }

    fn failed(&self, run: Option<u64>, shortfall: Shortfall, standing: Standing) -> Progress {
        Progress::Failed { run, shortfall, known_from: self.head.next_receipt, standing }
    }

    fn add_the_open_run(&mut self) {
        let Some(run) = self.runs.last() else { return };
        let is_replaced = |order: &OldOrder| {
            self.head.queue.iter().any(|queued| queued.for_change && queued.work == order.work)
                || (self.head.leaving && !self.head.unmet.contains(&order.work))
        };
        let is_wanted = match &run.state {
            StateRow::Pending | StateRow::Active => true,
            StateRow::Stopping(_) | StateRow::CleaningUp(_) => {
                shortfall(run).is_some() && !is_replaced(&run.order) && !self.was_abandoned(run)
            }
            StateRow::Finished { .. } => false,
        };
        if is_wanted {
            // A run of an earlier spec did not count for what a later change had called for.
            let is_required =
                run.order.for_change || (self.is_required(&run.order) && run.spec == self.head.spec);
            let is_outdated = run.spec.tree != self.head.spec.tree;
            let obligation =
                self.push(&run.order.work, is_required, Some(&run.order), Progress::Running { run: run.id });
            if is_outdated && obligation.work != Work::Adopt {
                obligation.role = obligation.role.min(Role::Change);
            }
        }
    }

    /// `cancel --force` dropped the debt of an upgrade, and left only its run.
    fn was_abandoned(&self, run: &OldRun) -> bool {
        let is_forgotten =
            self.head.debt.is_none() && !self.head.unmet.contains(&run.order.work) && !self.head.leaving;
        run.order.settles && run.order.for_change && is_forgotten && run.spec.tree == self.head.spec.tree
    }

    fn is_under_way(&self, work: &OldWork) -> bool {
        let role = self.role(work, true);
        self.list.iter().any(|it| it.role == role && it.work == work_of(work))
            || self.head.queue.iter().any(|order| order.work == *work && self.is_required(order))
    }

    /// For work whose run has gone to the history: the latest request that it failed still has the cause.
    fn shortfall_in_receipts(&self, work: &OldWork) -> Shortfall {
        let name = work_of(work).to_string();
        let mut setbacks = self.head.receipts.iter().rev().filter_map(|receipt| receipt.setback.as_ref());
        let latest = setbacks.find_map(|setback| match setback {
            OldSetback::Failed { plan, cause } if *plan == name => {
                Some(Shortfall { plan: plan.clone(), cause: Some(cause.clone()) })
            }
            OldSetback::Cancelled { plan } if *plan == name => {
                Some(Shortfall { plan: plan.clone(), cause: None })
            }
            _ => None,
        });
        latest.unwrap_or(Shortfall { plan: name, cause: None })
    }

    fn add_what_stands_failed(&mut self) {
        let mut unmet: Vec<_> = self.owed.iter().map(|(work, _)| work.clone()).collect();
        unmet.extend(self.head.unmet.iter().cloned());
        for work in &unmet {
            if !self.is_under_way(work) {
                let run =
                    self.runs.iter().rfind(|run| run.order.work == *work && run.order.overrides.is_empty());
                let run = run.filter(|run| shortfall(run).is_some());
                let progress = self.failed(
                    run.map(|run| run.id),
                    run.and_then(shortfall).unwrap_or_else(|| self.shortfall_in_receipts(work)),
                    Standing::Blocking,
                );
                self.push(work, true, run.map(|run| &run.order), progress);
            }
        }
        for (place, run) in self.runs.iter().enumerate() {
            let is_known = self.list.iter().any(|obligation| obligation.progress.run() == Some(run.id));
            if is_known || self.head.leaving {
                continue;
            }
            let Some(shortfall) = shortfall(run) else { continue };
            let is_latest = place + 1 == self.runs.len() && matches!(run.state, StateRow::Finished { .. });
            let is_worth_a_retry = match run.order.work {
                OldWork::Prune { .. } => run.spec == self.head.spec,
                OldWork::Follow(_) => !self.head.walk.is_empty(),
                _ => !run.order.for_change,
            };
            if self.was_abandoned(run) {
                let progress = self.failed(Some(run.id), shortfall, Standing::Abandoned);
                self.push(&run.order.work, true, Some(&run.order), progress).role = Role::Upgrade;
            } else if is_latest && is_worth_a_retry {
                let progress = self.failed(Some(run.id), shortfall, Standing::Blocking);
                self.push(&run.order.work, run.order.for_change, Some(&run.order), progress);
            }
        }
    }

    fn add_the_queue(&mut self, wanted: impl Fn(&OldOrder) -> bool) {
        for order in self.head.queue.iter().filter(|order| wanted(order)) {
            if self.is_outdated_prune(order) {
                continue;
            }
            let is_required = self.is_required(order);
            let is_held =
                !order.receipts.is_empty() && order.receipts.iter().all(|number| self.has_failed(*number));
            let blocks =
                |it: &&Obligation| it.is_required() && it.shortfall().is_some() && !it.is_abandoned();
            let shares_a_request =
                |it: &&Obligation| it.is_required() && it.requests.iter().any(|n| order.receipts.contains(n));
            let after = if is_held {
                self.list.iter().rfind(blocks)
            } else {
                self.list.iter().rfind(shares_a_request)
            };
            let after = after.map(|obligation| obligation.id);
            let progress = if is_held && (after.is_none() || !is_required || order.settles) {
                self.failed(
                    None,
                    Shortfall { plan: work_of(&order.work).to_string(), cause: None },
                    Standing::Blocking,
                )
            } else {
                Progress::NEW
            };
            self.push(&order.work, is_required, Some(order), progress).after = after;
        }
    }

    /// A prune holds for the revision of its own request alone. Format 1 made later changes wait for it.
    fn is_outdated_prune(&self, order: &OldOrder) -> bool {
        let asked_by = order.receipts.iter().min().copied().unwrap_or(0);
        let others = self.head.queue.iter().chain(self.runs.iter().map(|run| &run.order));
        let mut changes = others.filter(|other| other.for_change && matches!(other.work, OldWork::Plan(_)));
        matches!(order.work, OldWork::Prune { .. })
            && changes.any(|change| change.receipts.iter().any(|n| *n > asked_by))
    }

    fn add_the_hops(&mut self, operators: &Operators) -> Result<(), StoreError> {
        let leads = |it: &&Obligation| it.is_owed() || matches!(it.work, Work::Follow(_));
        let leading = self.list.iter().find(leads).cloned();
        for (place, spec) in self.head.walk.iter().enumerate() {
            let work = Work::Hop(Hop { spec: spec.clone().decode(operators)?, by: None, queued_as: None });
            let mut hop = Obligation::new(self.list.len() as u64 + 1, work, Role::Change, Cause::Upgrade);
            match &leading {
                Some(leading) => {
                    hop.requests.clone_from(&leading.requests);
                    hop.permissions = leading.permissions;
                }
                // The wait for another instance failed, and a later run has hidden that.
                None if place == 0 => {
                    hop.progress =
                        self.failed(None, Shortfall { plan: "wait".into(), cause: None }, Standing::Blocking);
                }
                None => {}
            }
            self.list.push(hop);
        }
        Ok(())
    }
}

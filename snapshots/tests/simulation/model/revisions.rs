//! Which plans each revision calls for, worked out from the packages and the values alone, and what
//! must be so whenever the engine says that a revision has converged.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::permissions::Asked;
use super::rows::RevisionRow;
use super::{Instance, Model, Verdict, demand, parent_of};
use crate::packages::{Blueprint, PARAMETERS, Task};
use crate::requests::ONE_RUN;

pub struct Revision {
    pub blueprint: Arc<Blueprint>,
    values: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Plan {
    Deploy,
    Upgrade,
    Update,
    Tune,
}

/// A plan that must complete, on this revision or a later one.
pub struct Due {
    plan: Plan,
    revision: usize,
    is_met: bool,
    /// `cancel --force` has given the upgrade up.
    is_abandoned: bool,
    /// The revision whose plans count in place of an abandoned upgrade.
    overtaken_by: Option<usize>,
}

impl Revision {
    pub fn value(&self, name: &str) -> &str {
        let default = || PARAMETERS.iter().find(|(known, _)| *known == name).unwrap().1;
        self.values.get(name).map_or_else(default, String::as_str)
    }

    pub fn is_on(&self) -> bool {
        self.value("ON") == "true"
    }

    /// The packages of the children that it has and enables.
    pub fn children(&self) -> impl Iterator<Item = &str> {
        let is_enabled = self.is_on() || !self.blueprint.switches_children;
        self.blueprint.tasks.iter().filter_map(move |task| match task {
            Task::Child(child) if is_enabled => Some(child.as_str()),
            _ => None,
        })
    }

    pub fn wants_child(&self, package: &str) -> bool {
        self.children().any(|child| child == package)
    }

    fn is_like(&self, other: &Self) -> bool {
        self.blueprint.version == other.blueprint.version
            && ["V", "W", "ON"].iter().all(|name| self.value(name) == other.value(name))
    }
}

impl Instance {
    pub(super) fn revision(&self, number: usize) -> &Revision {
        &self.revisions[number - 1]
    }

    /// The number of the desired revision.
    pub fn latest(&self) -> usize {
        self.revisions.len()
    }

    /// The revision with this number, and the later ones.
    pub fn revisions_from(&self, number: usize) -> &[Revision] {
        &self.revisions[number - 1..]
    }

    pub fn has_deployed_at_install(&self) -> bool {
        self.installed_with.deploy
    }

    pub(super) fn desired(&self) -> &Revision {
        self.revision(self.latest())
    }

    /// The plans that `new` calls for, coming after the desired revision.
    fn plans_for(&self, new: &Revision) -> Vec<Plan> {
        let Some(old) = self.revisions.last() else {
            return if self.installed_with.deploy { vec![Plan::Deploy] } else { Vec::new() };
        };
        let differs = |name| old.value(name) != new.value(name);
        let moves = old.blueprint.version != new.blueprint.version;
        let calls = [
            (moves, Plan::Upgrade),
            (differs("V") || differs("ON"), Plan::Update),
            (differs("W"), Plan::Tune),
        ];
        calls.into_iter().filter(|(is_called, _)| *is_called).map(|(_, plan)| plan).collect()
    }

    pub(super) fn abandon_upgrade(&mut self) {
        for due in &mut self.dues {
            due.is_abandoned |= due.plan == Plan::Upgrade && due.revision > self.converged;
        }
    }

    /// A run has completed.
    pub(super) fn settle_dues(&mut self, id: u64) {
        let run = &self.runs[&id];
        if !run.row.overrides.is_empty() {
            return;
        }
        // The first `deploy` installs whichever version is desired by then.
        let is_first = self.converged == 0 && run.plan() == "deploy";
        for due in self.dues.iter_mut().filter(|due| due.revision <= run.row.revision) {
            due.is_met |= match due.plan {
                Plan::Deploy => run.plan() == "deploy",
                Plan::Upgrade => run.plan() == run.blueprint.upgrade_plan() || is_first,
                Plan::Update => matches!(run.plan(), "update" | "deploy"),
                Plan::Tune => run.plan() == "tune",
            };
        }
    }

    /// A run would undo the work of an earlier one if it had an older version or older values.
    pub(super) fn check_goes_forward(&self, id: u64) -> Verdict {
        let run = &self.runs[&id];
        let newest = self.runs.values().map(|other| other.row.revision).max().unwrap();
        let own = run.row.revision;
        demand(self.revision(own).is_like(self.revision(newest)), || {
            format!("run {id} of {} works on revision {own}, after a run on revision {newest}", self.owner)
        })
    }

    /// What a revision, and those before it, call for.
    fn dues_of(&self, number: usize) -> impl Iterator<Item = &Due> {
        self.dues
            .iter()
            .filter(move |due| due.revision <= number && due.overtaken_by.is_none_or(|by| by > number))
    }

    pub(super) fn check_dues(&self, number: usize) -> Verdict {
        match self.dues_of(number).find(|due| !due.is_met) {
            Some(Due { plan, revision, .. }) => Err(format!(
                "revision {revision} of {} calls for {plan:?}, which has not completed",
                self.owner
            )),
            None => Ok(()),
        }
    }
}

impl Model {
    /// `asked` holds the requests that the same commit has admitted.
    pub(super) fn see_revision(&mut self, owner: &str, row: &RevisionRow, asked: &[Asked]) -> Verdict {
        let instance = self.instances.get_mut(owner).unwrap();
        let number = row.number;
        if number <= instance.latest() {
            return Ok(());
        }
        demand(number == instance.latest() + 1, || format!("{owner} has skipped to revision {number}"))?;
        let values = row.spec.values.iter().map(|(name, value)| (name.to_string(), value.to_string()));
        let new =
            Revision { blueprint: self.blueprints[row.spec.tree.digest].clone(), values: values.collect() };
        demand(!new.value("V").starts_with(ONE_RUN) && new.value("TOKEN").is_empty(), || {
            format!("revision {number} of {owner} has stored a one-run value")
        })?;

        let mut plans = instance.plans_for(&new);
        if asked.iter().any(|request| request.regenerates) {
            if number > 1 {
                plans.push(Plan::Deploy);
                instance.is_regenerating = true;
            } else {
                instance.regenerates_at_install = true;
            }
        }
        for due in instance.dues.iter_mut().filter(|due| due.is_abandoned && due.overtaken_by.is_none()) {
            if !plans.is_empty() {
                due.overtaken_by = Some(number);
                self.tally.count("upgrades abandoned and overtaken");
            }
        }
        let due =
            |plan| Due { plan, revision: number, is_met: false, is_abandoned: false, overtaken_by: None };
        instance.dues.extend(plans.into_iter().map(due));
        instance.revisions.push(new);
        instance.revoke_grants(row.by, asked);
        Ok(())
    }

    pub(super) fn see_convergence(&mut self, owner: &str, number: usize) -> Verdict {
        self.tally.count("revisions said to have converged");
        let verdict = self.check_converged(owner, number);
        verdict
            .map_err(|lack| format!("revision {number} of {owner} is said to have converged, and {lack}"))?;
        let instance = self.instance_mut(owner);
        instance.converged = number;
        if number == instance.latest() && std::mem::take(&mut instance.is_regenerating) {
            self.check_regenerated(owner)?;
        }
        Ok(())
    }

    /// The plans of this revision have completed in the whole tree, and the cluster holds what they
    /// render, or what a later revision's do.
    pub fn check_converged(&self, owner: &str, number: usize) -> Verdict {
        let instance = &self.instances[owner];
        if instance.is_leaving {
            return Ok(());
        }
        instance.check_dues(number)?;
        self.check_contents(instance)?;
        // All but `tune` bring the children up to date, whether or not the plan itself names them.
        let Some(due) = instance.dues_of(number).filter(|due| due.plan != Plan::Tune).last() else {
            return Ok(());
        };
        let revisions = &instance.revisions[due.revision - 1..];
        let upgrade = &revisions[0].blueprint.plans[revisions[0].blueprint.upgrade_plan()];
        for package in revisions[0].children() {
            if revisions.iter().all(|revision| revision.wants_child(package)) {
                let is_skipped = upgrade.iter().all(|slot| !matches!(slot.task, Task::Child(_)));
                self.tally
                    .count_if(due.plan == Plan::Upgrade && is_skipped, "upgrade plans that skip a child");
                self.check_child(&format!("{owner}-{package}"), revisions)?;
            }
        }
        Ok(())
    }

    /// The child has converged on the version and the value of one of these revisions of its parent.
    fn check_child(&self, owner: &str, parents: &[Revision]) -> Verdict {
        self.tally.count("children against their parent");
        let child = self.instances.get(owner).filter(|child| !child.is_leaving);
        let child = child.ok_or_else(|| format!("its child {owner} is not installed"))?;
        let has_value = |own: &Revision, parent: &Revision| own.value("V") == parent.value("V");
        let fits = |own: &Revision| {
            parents
                .iter()
                .any(|parent| has_value(own, parent) && own.blueprint.version == parent.blueprint.version)
        };
        let desired = child.desired();
        match child.revisions.iter().position(fits) {
            Some(index) if parents.iter().any(|parent| has_value(desired, parent)) => {
                self.check_converged(owner, index + 1)
            }
            _ => Err(format!(
                "its child {owner} is at {} with V={}",
                desired.blueprint.version,
                desired.value("V")
            )),
        }
    }

    /// A change has completed that made or found the revision `number`, and perhaps named a version.
    pub fn check_completed(&self, owner: &str, number: usize, version: Option<&str>) -> Verdict {
        self.tally.count("completed changes");
        let instance = &self.instances[owner];
        let has_arrived =
            |at: &usize| version.is_none_or(|it| instance.revision(*at).blueprint.version == it);
        let arrival = (number..=instance.latest()).find(has_arrived);
        self.check_converged(owner, arrival.ok_or_else(|| format!("{owner} never got to {version:?}"))?)
    }

    /// The instance and those of its descendants that are installed and wanted, parents first.
    pub(super) fn family(&self, owner: &str) -> Vec<&Instance> {
        let mut family = vec![&self.instances[owner]];
        for (name, instance) in self.instances.iter().filter(|(_, instance)| !instance.is_leaving) {
            let parent = family.iter().find(|member| Some(&*member.owner) == parent_of(name));
            if parent.is_some_and(|parent| parent.desired().wants_child(package_of(name))) {
                family.push(instance);
            }
        }
        family
    }
}

/// The package of a child.
pub fn package_of(owner: &str) -> &str {
    owner.rsplit('-').next().unwrap()
}

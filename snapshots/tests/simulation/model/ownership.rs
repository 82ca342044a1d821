//! Whose each object is, and whether a write to it was allowed.
//!
//! The model keeps its own record of who holds what. It reads the engine's marks only to learn on
//! whose behalf a write is made.

use std::collections::{BTreeMap, BTreeSet};

use phaseline::ObjectRef;
use serde_json::Value;

use super::passwords::GENERATED;
use super::rows::Work;
use super::runs::Run;
use super::{Instance, Model, Verdict, demand, root_of};
use crate::packages::Task;
use crate::parts::{self, Part};

const RELEASED: &str = "released";

/// What the engine has sent.
#[derive(Clone, Copy)]
pub enum Write<'a> {
    Apply(&'a Value),
    Patch(&'a Value),
    Delete,
}

#[derive(Default)]
pub struct Tenure {
    /// The UID of each instance that holds the object, by its name. It may be one of another store.
    pub(super) holders: BTreeMap<String, String>,
    /// The instances whose uninstalls have kept it. Only an object that may be shared has several.
    pub(super) kept_by: BTreeSet<String>,
    /// The UID of the instance whose uninstall kept it last.
    pub(super) last_keeper: Option<String>,
    /// The UID of that instance's root.
    pub(super) last_root: Option<String>,
    /// A stranger made it.
    is_foreign: bool,
    /// An uninstall has left it in place, so a later instance may take it for somebody else's.
    was_left: bool,
    /// It is a Job that is being deleted, and that only a finalizer holds.
    is_going: bool,
    /// It is a claim, a Namespace or a CRD, or is annotated to be kept.
    pub(super) is_data: bool,
    /// The UID, run and round of those from whom it was taken while they were at work. A write of
    /// theirs may have been on its way.
    dispossessed: Vec<(String, u64, u32)>,
}

/// The UID in each of an object's marks, by the instance's name.
fn marks(object: &Value) -> BTreeMap<String, &str> {
    let annotations = object["metadata"]["annotations"].as_object().into_iter().flatten();
    let marks =
        annotations.filter_map(|(key, uid)| Some((key.split_once(".uid.phaseline.dev/")?, uid.as_str()?)));
    marks.map(|((namespace, name), uid)| (format!("{namespace}/{name}"), uid)).collect()
}

pub(super) fn is_container(object: &ObjectRef) -> bool {
    matches!(&*object.kind, "Namespace" | "CustomResourceDefinition")
}

fn is_within(object: &ObjectRef, container: &ObjectRef) -> bool {
    match &*container.kind {
        "Namespace" => object.namespace.as_ref() == Some(&container.name),
        "CustomResourceDefinition" => object.kind == "Widget",
        _ => false,
    }
}

pub(super) fn is_generated(object: &ObjectRef) -> bool {
    [GENERATED, ".key", ".cert"].iter().any(|suffix| object.name.ends_with(suffix))
}

fn round_of(instance: &Instance) -> Option<(String, u64, u32)> {
    instance.open_run().map(|run| (instance.uid.clone(), run.row.id, run.row.round))
}

impl Tenure {
    pub(super) fn is_held_by(&self, instance: &Instance) -> bool {
        self.holders.get(&instance.owner) == Some(&instance.uid)
    }

    fn was_just_taken_from(&self, instance: &Instance) -> bool {
        round_of(instance).is_some_and(|round| self.dispossessed.contains(&round))
    }

    fn has_others_than(&self, instance: &Instance) -> bool {
        self.is_foreign || self.holders.len() > usize::from(self.is_held_by(instance))
    }
}

impl Model {
    pub(super) fn is_held_by(&self, object: &ObjectRef, instance: &Instance) -> bool {
        self.tenures.get(object).is_some_and(|tenure| tenure.is_held_by(instance))
    }

    pub(super) fn held_by(&self, instance: &Instance) -> impl Iterator<Item = &ObjectRef> {
        self.tenures.iter().filter(|(_, tenure)| tenure.is_held_by(instance)).map(|(object, _)| object)
    }

    /// Whether a Namespace or a CRD has objects that are not those of the instance's family, and that are to stay.
    pub(super) fn has_tenants(&self, container: &ObjectRef, instance: &Instance) -> bool {
        self.tenures.iter().filter(|(object, _)| is_within(object, container)).any(|(_, tenure)| {
            let is_other = |(owner, uid): (&String, &String)| {
                root_of(owner) != root_of(&instance.owner)
                    || self.instances.get(owner).is_none_or(|it| it.uid != *uid)
            };
            !tenure.is_going && (tenure.is_foreign || tenure.holders.iter().any(is_other))
        })
    }

    /// Whether a failure that names this object is one that only `--take-ownership` gets past.
    pub fn is_contested(&self, root: &str, message: &str) -> bool {
        let members = || self.instances.values().filter(|instance| root_of(&instance.owner) == root);
        self.tenures.iter().any(|(object, tenure)| {
            let is_ours =
                members().any(|member| tenure.is_held_by(member) && !tenure.has_others_than(member));
            !is_ours && message.contains(&object.to_string())
        })
    }

    /// The objects that the instances of the store hold, with the name of a holder.
    pub fn holdings(&self) -> Vec<(&ObjectRef, &str)> {
        let instances = self.instances.values();
        instances
            .flat_map(|instance| self.held_by(instance).map(|object| (object, &*instance.owner)))
            .collect()
    }

    /// Whether the model has seen the object come, and not seen it go.
    pub fn knows(&self, object: &ObjectRef) -> bool {
        self.tenures.contains_key(object)
    }

    /// A stranger has made, edited or deleted an object.
    pub fn stranger_wrote(&mut self, object: &ObjectRef) {
        let live = self.live(object);
        let tenure = self
            .tenures
            .entry(object.clone())
            .or_insert_with(|| Tenure { is_foreign: true, ..Tenure::default() });
        for owner in tenure.holders.clone().keys() {
            self.excuse(owner, object, live.as_ref().map(parts::content));
        }
        if live.is_none() {
            self.tenures.remove(object);
            // An older dated object does not become wanted again when the newest is lost.
            for instance in self.instances.values_mut().filter(|instance| instance.dated.contains(object)) {
                instance.dated.retain(|dated| dated == object);
            }
        }
        self.forget_pods(object);
        self.data_changed(object, None);
        self.data_edited(object);
    }

    /// The engine has written to an object, which was as `before`.
    pub fn engine_wrote(&mut self, object: &ObjectRef, write: Write, before: Option<Value>) -> Verdict {
        let mut owners: Vec<_> =
            self.tenures.get(object).iter().flat_map(|it| it.holders.keys().cloned()).collect();
        let after = self.live(object);
        match (write, &before, &after) {
            (Write::Apply(manifest), _, Some(after)) => {
                self.applied(object, manifest, before.as_ref(), after)?
            }
            (Write::Patch(_), Some(before), Some(after)) => self.patched(object, before, after)?,
            (Write::Patch(_), Some(before), None) => self.job_let_go(object, before),
            (Write::Delete, Some(_), _) => self.deleted(object)?,
            _ => {}
        }
        owners.retain(|owner| {
            self.instances.get(owner).is_some_and(|it| it.converged == it.latest() && !it.is_leaving)
        });
        for owner in owners {
            let verdict = self.check_contents(&self.instances[&owner]);
            verdict.map_err(|lack| format!("{owner} is said to have converged, and {lack}"))?;
        }
        Ok(())
    }

    fn applied(
        &mut self,
        object: &ObjectRef,
        manifest: &Value,
        before: Option<&Value>,
        after: &Value,
    ) -> Verdict {
        let is_known =
            |(owner, uid): &(String, &str)| self.instances.get(owner).is_some_and(|it| it.uid == *uid);
        let author = marks(manifest).into_iter().find(is_known);
        let (owner, _) =
            author.ok_or_else(|| format!("{object} was applied for no instance of the store"))?;
        self.check_restart_hash(after)?;
        let instance = self.instance_mut(&owner);
        let group = object.api_version.split_once('/').map_or("", |(group, _)| group);
        let is_recorded = instance.inventory.contains(&format!("{group}/{}/{}", object.kind, object.name));
        demand(is_recorded, || format!("{object} was applied, and is not in the inventory of {owner}"))?;
        let run = instance.open_run_mut().ok_or_else(|| format!("{object} was applied outside any run"))?;
        if before.is_none() && object.kind == "Job" {
            let is_first = run.jobs.insert((object.clone(), run.row.round));
            demand(is_first, || format!("one run of {owner} has created {object} twice"))?;
        }

        instance.has_taken_up_values |= before.is_some() && object.name.ends_with(GENERATED);

        let content = parts::content(after);
        let is_taken = match before {
            Some(before) => self.check_may_hold(object, &owner, parts::content(before) != content)?,
            None => false,
        };
        self.hold(object, &owner, after);
        for other in self.tenures[object].holders.clone().keys().filter(|other| **other != owner) {
            self.excuse(other, object, Some(content));
        }
        let has_changed = |at| before.and_then(|before| before.pointer(at)) != after.pointer(at);
        if object.kind == "Deployment" && has_changed("/spec/template") {
            self.pods_replaced(after, Some(&owner));
        }
        if has_changed("/data") {
            self.data_changed(object, Some(&owner));
            let takes = self.instances[&owner].open_run().is_some_and(|run| run.permissions.take_ownership);
            if takes && object.name.ends_with(GENERATED) {
                self.seed_taken(&owner);
            }
        }
        self.password_written(&owner, after, before.is_none(), is_taken)
    }

    /// Tells whether the instance needs its permission to take ownership.
    fn check_may_hold(&self, object: &ObjectRef, owner: &str, is_altered: bool) -> Result<bool, String> {
        let instance = &self.instances[owner];
        let run = instance.open_run().ok_or_else(|| format!("{object} was marked outside any run"))?;
        let tenure = &self.tenures[object];
        let is_held = tenure.is_held_by(instance);
        let is_shareable = object.namespace.is_none();
        let is_namesakes =
            !is_held && !tenure.is_foreign && tenure.holders.keys().all(|holder| holder == owner);
        let adopts = run.permissions.adopt || (run.row.work == Work::Adopt && instance.installed_with.adopt);
        if is_held && !tenure.has_others_than(instance) {
            return Ok(false);
        }
        let was_kept = is_namesakes && tenure.kept_by.contains(owner);
        let reason = if was_kept {
            "kept objects taken up again"
        } else if is_namesakes && adopts {
            "objects adopted"
        } else if is_shareable && !is_altered && (is_held || adopts || !tenure.holders.contains_key(owner)) {
            "objects shared by instances"
        } else if run.permissions.take_ownership {
            self.tally.count("objects taken with permission");
            return Ok(true);
        } else if tenure.was_just_taken_from(instance) {
            // The guarantees assume this race away, and it is too rare for every batch to count one.
            return Ok(false);
        } else {
            let holders = &tenure.holders;
            return Err(format!(
                "{owner} has taken {object} without permission; its holders were {holders:?}"
            ));
        };
        self.tally.count(reason);
        Ok(false)
    }

    /// An object in a namespace has one holder. The claim of a StatefulSet goes with it.
    fn hold(&mut self, object: &ObjectRef, owner: &str, live: &Value) {
        let uid = self.instances[owner].uid.clone();
        self.instance_mut(owner).has_had.insert(object.clone());
        let tenure = self.tenures.entry(object.clone()).or_default();
        let is_kept = !live["metadata"]["annotations"]["phaseline.dev/keep"].is_null();
        tenure.is_data = is_kept || is_container(object) || object.kind == "PersistentVolumeClaim";
        tenure.kept_by.retain(|keeper| keeper != owner && object.namespace.is_none());
        let mut losers = Vec::new();
        if object.namespace.is_some() {
            tenure.is_foreign = false;
            losers.extend(tenure.holders.extract_if(.., |other, _| other != owner).map(|(other, _)| other));
        }
        tenure.holders.insert(owner.into(), uid);
        let rivals = losers.iter().chain(tenure.holders.keys()).filter(|other| *other != owner);
        let rounds: Vec<_> = rivals.filter_map(|rival| round_of(self.instances.get(rival)?)).collect();
        tenure.dispossessed.extend(rounds);
        for loser in losers.iter() {
            self.excuse(loser, object, None);
        }
        if object.kind == "StatefulSet" {
            self.hold(&parts::claim_of(object), owner, &Value::Null);
        }
    }

    fn patched(&mut self, object: &ObjectRef, before: &Value, after: &Value) -> Verdict {
        let old = marks(before);
        let new = marks(after);
        let gained: Vec<_> = new.iter().filter(|(owner, uid)| old.get(*owner) != Some(uid)).collect();
        for &(owner, uid) in &gained {
            if *uid == RELEASED {
                self.let_go(object, owner, true)?;
            } else {
                let is_known = self.instances.get(owner).is_some_and(|instance| instance.uid == *uid);
                demand(is_known, || format!("{object} was marked for no instance of the store"))?;
                self.check_may_hold(object, owner, false)?;
                self.hold(object, owner, after);
            }
        }
        // Whoever has just been allowed to take the object may remove the marks of those who had it.
        for owner in old.keys().filter(|owner| !new.contains_key(*owner)) {
            if self.tenures[object].holders.contains_key(owner) {
                self.let_go(object, owner, false)?;
            }
        }
        if object.kind == "Deployment" && before["spec"] != after["spec"] {
            let holder = self.instances.values().find(|instance| self.is_held_by(object, instance));
            let holder = holder
                .ok_or_else(|| format!("{object} was restarted, and is not the store's"))?
                .owner
                .clone();
            // A child's pods may be restarted by its parent.
            self.pods_replaced(after, (root_of(&holder) == holder).then_some(&holder));
        }
        Ok(())
    }

    /// An instance has given up an object that stays. `is_kept` tells that it is marked for a successor.
    fn let_go(&mut self, object: &ObjectRef, owner: &str, is_kept: bool) -> Verdict {
        let tenure = &self.tenures[object];
        let instance =
            self.instances.get(owner).filter(|it| tenure.is_held_by(it) || tenure.was_just_taken_from(it));
        let instance = instance
            .ok_or_else(|| format!("the mark of {owner} on {object} was not the store's to change"))?;
        let run = instance.open_run().ok_or_else(|| format!("{object} was let go outside any run"))?;
        let has_tenants = self.has_tenants(object, instance);
        // A later prune without `--purge` may have taken the place of one with it.
        let is_spared = tenure.is_data && (!run.permissions.purge || run.permissions.prune);
        let may_stay = tenure.has_others_than(instance)
            || has_tenants
            || (tenure.was_left && object.namespace.is_none())
            || self.tenures.iter().any(|(inner, its)| is_within(inner, object) && !its.is_held_by(instance))
            || (is_container(object) && self.was_refused_a_list)
            || run.permissions.keep_objects
            || is_spared
            || (is_generated(object) && self.may_keep_values(instance, run));
        demand(may_stay, || format!("{owner} has left {object} behind"))?;
        self.tally.count_if(run.row.work == Work::Uninstall, "objects kept by an uninstall");
        self.tally
            .count_if(has_tenants && run.permissions.purge, "Namespaces and CRDs kept for what they hold");
        let keeps_objects = run.permissions.keep_objects;
        let uid = instance.uid.clone();
        let root = self.instances.get(root_of(owner));
        let last_root = root.map(|root| root.uid.clone());
        self.excuse(owner, object, None);
        let tenure = self.tenures.get_mut(object).unwrap();
        tenure.was_left |= keeps_objects || is_kept;
        tenure.holders.remove(owner);
        if is_kept {
            tenure.kept_by.insert(owner.to_owned());
            tenure.last_keeper = Some(uid);
            tenure.last_root = last_root;
        }
        Ok(())
    }

    /// Notes which Jobs are being deleted or have gone. One with a time to live goes with no write of the
    /// engine's.
    pub(super) fn see_deleted_jobs(&mut self) {
        let jobs = self.tenures.keys().filter(|object| object.kind == "Job");
        for job in Vec::from_iter(jobs.cloned()) {
            match self.live(&job) {
                Some(live) => {
                    let is_going = !live["metadata"]["deletionTimestamp"].is_null();
                    self.tenures.get_mut(&job).unwrap().is_going = is_going;
                }
                None => drop(self.tenures.remove(&job)),
            }
        }
    }

    /// A Job has gone with its finalizer. Only from now on may a crash make its run create it again.
    fn job_let_go(&mut self, job: &ObjectRef, before: &Value) {
        self.tenures.remove(job);
        for owner in marks(before).keys() {
            if let Some(run) = self.instances.get_mut(owner).and_then(Instance::open_run_mut) {
                run.has_seen_brief_job |= before["status"]["conditions"][0]["type"] == "Complete";
                run.jobs.retain(|(created, _)| created != job);
            }
        }
    }

    fn deleted(&mut self, object: &ObjectRef) -> Verdict {
        let tenure = &self.tenures[object];
        let mut verdict = Err("no run of its holder is open".into());
        for instance in self.instances.values() {
            let Some(run) = instance.open_run() else { continue };
            // A Job or a Pipe's pod that is taken over is made anew.
            let takes = (run.permissions.take_ownership || run.permissions.adopt)
                && matches!(&*object.kind, "Job" | "Pod" | "RoleBinding");
            let has_kept_it = tenure.kept_by.contains(&instance.owner);
            if verdict.is_err()
                && (tenure.is_held_by(instance)
                    || has_kept_it
                    || tenure.was_just_taken_from(instance)
                    || takes)
            {
                verdict = self.check_may_delete(object, instance, run).map(|()| instance);
            }
        }
        let instance = verdict.map_err(|why| format!("{object} was deleted, and {why}"))?;
        let run = instance.open_run().unwrap();
        let owner = instance.owner.clone();
        let is_uninstall = run.row.work == Work::Uninstall;
        let is_prune = run.row.work == Work::Prune;
        let is_purge = run.permissions.purge;
        let is_replaced = object.kind == "RoleBinding" && matches!(run.row.work, Work::Plan(_));
        self.tally.count_if(is_replaced, "bindings replaced");
        self.tally.count_if(tenure.is_data, "deletions of data");

        // A Job stays for as long as its finalizer holds it.
        if self.live(object).is_some() {
            return Ok(());
        }
        let tenure = self.tenures.remove(object).unwrap();
        self.tenures.retain(|inner, _| !is_within(inner, object));
        self.forget_pods(object);
        for holder in tenure.holders.keys().filter(|holder| is_prune || is_replaced || **holder != owner) {
            self.excuse(holder, object, None);
        }
        if is_uninstall {
            self.secret_removed(&owner, object, is_purge);
        }
        Ok(())
    }

    fn check_may_delete(&self, object: &ObjectRef, instance: &Instance, run: &Run) -> Verdict {
        let tenure = &self.tenures[object];
        let revision = instance.revision(run.row.revision);
        let is_shared = object.namespace.is_none() && tenure.has_others_than(instance);
        demand(!is_shared && !self.has_tenants(object, instance), || "others have a part in it".into())?;
        let allowed = run.permissions;
        match run.row.work {
            Work::Plan(_) if matches!(&*object.kind, "Job" | "Pod" | "RoleBinding") => return Ok(()),
            Work::Plan(_) => {
                self.tally.count("deletions by a Toggle");
                let inputs = instance.inputs_of(run);
                let is_toggled = |part: Part| {
                    run.blueprint.tasks.contains(&Task::Toggle(part)) && part.object(&inputs) == *object
                };
                let is_off = !revision.is_on() && (is_toggled(Part::Extra) || is_toggled(Part::Space));
                return demand(is_off, || format!("no task of {} calls for that", instance.owner));
            }
            Work::Prune => {
                self.tally.count("deletions by a prune");
                demand(allowed.prune, || "no request in force asks for a prune".into())?;
                instance.check_dues(run.row.revision)?;
                demand(!self.is_wanted(object, instance, run.row.revision), || "it is wanted".into())?;
                let successor = Part::VersionedWeb.object(&instance.inputs(revision));
                let is_replaced = object.kind != "Deployment" || instance.has_had.contains(&successor);
                demand(is_replaced, || "its replacement was never made".into())?;
            }
            Work::Uninstall => {
                self.tally.count("deletions by an uninstall");
                demand(allowed.uninstall && !allowed.keep_objects, || "the uninstall was to keep it".into())?;
                if is_generated(object) {
                    self.check_no_data_stays(instance, run)?;
                }
            }
            Work::Adopt | Work::MoveChildren => return Err("its holder's run is to delete nothing".into()),
        }
        demand(allowed.purge || !tenure.is_data, || "no request in force asks for a purge".into())
    }

    /// Whether some plan of a revision leaves the object in the cluster.
    fn is_wanted(&self, object: &ObjectRef, instance: &Instance, number: usize) -> bool {
        let revision = instance.revision(number);
        let inputs = instance.inputs(revision);
        let is_last_dated = || {
            let is_there = |other: &&ObjectRef| self.is_held_by(other, instance);
            instance.dated.iter().filter(is_there).eq([object])
        };
        let wants = |task: &Task| match *task {
            Task::Apply(Part::Dated) => is_last_dated(),
            Task::Apply(Part::Database) if *object == parts::claim_of(&Part::Database.object(&inputs)) => {
                true
            }
            Task::Apply(part) => part.object(&inputs) == *object,
            Task::Toggle(part) => revision.is_on() && part.object(&inputs) == *object,
            Task::Pipe => {
                object.name.ends_with(".key")
                    || (object.name.ends_with(".cert") && revision.blueprint.pipes_certificate)
            }
            Task::Probe | Task::Child(_) | Task::Backup(_) => false,
        };
        let is_own_namespace = object.kind == "Namespace" && object.name == inputs.namespace;
        is_own_namespace || object.name.ends_with(GENERATED) || revision.blueprint.tasks.iter().any(wants)
    }

    /// Whether the instance has lost a wanted object of the leftover's kind. A prune then keeps the leftover.
    fn has_lost_a_replacement(&self, leftover: &ObjectRef, instance: &Instance) -> bool {
        let mut of_its_kind = instance.has_had.iter().filter(|object| object.kind == leftover.kind);
        let is_lost = |object: &ObjectRef| {
            self.is_wanted(object, instance, instance.latest()) && !self.is_held_by(object, instance)
        };
        of_its_kind.any(is_lost)
    }

    /// A prune of the desired revision has completed.
    pub fn check_pruned(&self, owner: &str) -> Verdict {
        self.tally.count("completed prunes");
        let instance = &self.instances[owner];
        for object in self.held_by(instance) {
            // A plan that was asked for by name may have started since, and made these.
            let is_passing = object.kind == "Pod" || object.name.contains(".at-");
            let may_stay = is_passing
                || !instance.is_fully_deployed()
                || self.has_lost_a_replacement(object, instance)
                || [".w", ".password"].iter().any(|read| object.name.ends_with(read))
                || self.tenures[object].is_data
                || self.is_wanted(object, instance, instance.latest());
            demand(may_stay, || format!("{object} is left"))?;
        }
        let family = self.family(owner);
        let mut children = self.instances.keys().filter(|other| super::parent_of(other) == Some(owner));
        match children.find(|child| family.iter().all(|member| member.owner != **child)) {
            Some(child) => Err(format!("the child {child} is left")),
            None => Ok(()),
        }
    }

    /// An instance has gone from the store.
    pub(super) fn check_holds_nothing(&mut self, instance: &Instance) -> Verdict {
        let was_to_keep_objects = instance.runs.values().any(|run| run.permissions.keep_objects);
        let purges = instance.open_run().is_some_and(|run| run.permissions.purge);
        for object in self.held_by(instance).cloned().collect::<Vec<_>>() {
            // `--keep-objects` removes the marks only where the cluster lets it.
            if was_to_keep_objects && self.refused.contains(&object) {
                continue;
            }
            // A StatefulSet's claim needs no write if it has no mark to remove, or was released before.
            let live = self.live(&object).unwrap_or_default();
            let is_released = marks(&live).get(&instance.owner) == Some(&RELEASED);
            let may_stay = was_to_keep_objects || (is_released && !purges);
            demand(may_stay && object.name.starts_with("disk-"), || {
                format!("{} has gone, and {object} is left as its own", instance.owner)
            })?;
            let tenure = self.tenures.get_mut(&object).unwrap();
            tenure.holders.clear();
            if is_released {
                tenure.kept_by.insert(instance.owner.clone());
            }
        }
        Ok(())
    }
}

//! The guarantees about tasks. The model knows the generated plans, reads each commit as plain JSON,
//! and is told by the probes and the cluster what really ran.

use std::collections::{BTreeMap, BTreeSet};

use phaseline::store::{Commit, Table};
use serde_json::Value;

use crate::packages::{Shapes, Slot};

type Verdict = Result<(), String>;

#[derive(Default)]
pub struct Model {
    shapes: Shapes,
    /// By owner, for as long as the instance is stored.
    instances: BTreeMap<String, Instance>,
    /// The idempotency keys of the probes that have succeeded.
    succeeded: BTreeSet<String>,
    /// Each run that has had a `TOKEN`, as `UID/RUN`, and whether it is complete.
    pub tokens: BTreeMap<String, BTreeMap<String, bool>>,
    commits: u64,
}

#[derive(Default)]
struct Instance {
    uid: String,
    runs: BTreeMap<u64, Run>,
    objects: BTreeSet<String>,
}

#[derive(Default)]
struct Run {
    /// The commit that first had it.
    since: u64,
    row: Value,
    /// `running`, `complete` and so on, for each slot that is not pending.
    tasks: BTreeMap<usize, String>,
    /// The rounds in which it has created its Job.
    jobs: BTreeSet<u64>,
}

/// The name of an enum's variant.
fn variant(value: &Value) -> &str {
    value.as_str().or_else(|| value.as_object()?.keys().next().map(String::as_str)).unwrap()
}

fn demand(holds: bool, violation: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(violation()) }
}

impl Run {
    fn plan(&self) -> &str {
        self.row["order"]["work"]["plan"].as_str().unwrap_or("")
    }

    fn token(&self) -> Option<&str> {
        self.row["order"]["overrides"]["TOKEN"].as_str()
    }

    fn is_open(&self) -> bool {
        variant(&self.row["state"]) != "finished"
    }

    fn is_complete(&self) -> bool {
        self.row["state"]["finished"]["ending"] == "complete"
    }

    fn has_completed(&self, slot: usize) -> bool {
        self.tasks.get(&slot).is_some_and(|state| state == "complete")
    }
}

impl Model {
    pub fn new(shapes: Shapes) -> Self {
        Self { shapes, ..Self::default() }
    }

    /// Empty for the engine's own plans.
    fn slots(&self, run: &Run) -> &[Slot] {
        self.shapes[run.row["spec"]["tree"]["digest"].as_str().unwrap()]
            .get(run.plan())
            .map_or(&[], Vec::as_slice)
    }

    pub fn commit(&mut self, Commit { owner, writes, .. }: &Commit) -> Verdict {
        if !owner.contains('/')
            || writes.iter().any(|write| write.table == Table::Instance && write.value.is_none())
        {
            self.instances.remove(owner);
            return Ok(());
        }
        self.commits += 1;
        let (instance, mut changed) = (self.instances.entry(owner.clone()).or_default(), Vec::new());
        for write in writes {
            let row = || write.value.as_ref().map(|bytes| serde_json::from_slice::<Value>(bytes).unwrap());
            let mut run = |id| {
                instance.runs.entry(id).or_insert_with(|| Run { since: self.commits, ..Run::default() }).since
            };
            match write.table {
                Table::Instance => instance.uid = row().unwrap()["uid"].as_str().unwrap().into(),
                Table::Object if write.value.is_some() => _ = instance.objects.insert(write.item.clone()),
                Table::Object => _ = instance.objects.remove(&write.item),
                Table::Run if write.value.is_some() => {
                    let (row, id) = row().map(|row| (row.clone(), row["id"].as_u64().unwrap())).unwrap();
                    run(id);
                    instance.runs.get_mut(&id).unwrap().row = row;
                }
                Table::Task => {
                    let (id, slot) = write.item.split_once('/').unwrap();
                    changed.push((id.parse::<u64>().unwrap(), slot.parse::<usize>().unwrap(), row()));
                }
                _ => {}
            }
        }
        // A run that ends and leaves the shelf in one commit is known by its summary alone.
        let shelved: Vec<_> = writes
            .iter()
            .filter(|write| write.table == Table::Run)
            .filter_map(|write| write.value.as_ref())
            .collect();
        let shelved: Vec<_> = shelved
            .iter()
            .map(|bytes| serde_json::from_slice::<Value>(bytes).unwrap()["id"].as_u64())
            .collect();
        let has_head = writes.iter().any(|write| write.table == Table::Instance);
        let mut retired = BTreeSet::new();
        for (id, run) in instance.runs.iter_mut().filter(|(id, _)| has_head && !shelved.contains(&Some(**id)))
        {
            let summary =
                writes.iter().find(|write| write.table == Table::History && write.item.parse() == Ok(*id));
            let summary =
                summary.and_then(|write| serde_json::from_slice::<Value>(write.value.as_ref()?).ok());
            if run.is_open() {
                let is_complete = summary.is_some_and(|summary| summary["status"] == "COMPLETE");
                run.row["state"] = serde_json::json!({"finished": {"ending": if is_complete { "complete" } else { "other" }}});
                changed.extend(
                    self.shapes[run.row["spec"]["tree"]["digest"].as_str().unwrap()]
                        .get(run.plan())
                        .into_iter()
                        .filter(|_| is_complete)
                        .flat_map(|slots| (0..slots.len()).map(|slot| (*id, slot, Some("complete".into())))),
                );
            }
            retired.insert(*id);
        }
        let mut moved = Vec::new();
        for (id, slot, row) in
            changed.into_iter().filter(|(id, _, row)| row.is_some() || !retired.contains(id))
        {
            let Some(run) = instance.runs.get_mut(&id) else { continue };
            let state = row.as_ref().map(|row| variant(row).to_owned());
            let was = match state.clone() {
                Some(state) => run.tasks.insert(slot, state),
                None => run.tasks.remove(&slot),
            };
            if was != state {
                demand(was.as_deref() != Some("complete"), || {
                    format!("{owner} reopened task {slot} of run {id}")
                })?;
                moved.extend(state.map(|_| (id, slot)));
            }
        }
        let instance = &self.instances[owner];
        for (id, run) in &instance.runs {
            if let Some(token) = run.token() {
                self.tokens
                    .entry(token.into())
                    .or_default()
                    .insert(format!("{}/{id}", instance.uid), run.is_complete());
            }
            let is_whole =
                !run.is_complete() || (0..self.slots(run).len()).all(|slot| run.has_completed(slot));
            demand(is_whole, || format!("run {id} of {owner} is complete, and one of its tasks is not"))?;
        }
        demand(instance.runs.values().filter(|run| run.is_open()).count() <= 1, || {
            format!("{owner} has two runs at once")
        })?;
        moved.into_iter().try_for_each(|(id, slot)| self.task_moved(owner, id, slot))
    }

    fn task_moved(&self, owner: &str, id: u64, place: usize) -> Verdict {
        let (instance, run) = (&self.instances[owner], &self.instances[owner].runs[&id]);
        let Some(slot) = self.slots(run).get(place) else { return Ok(()) };
        let task = || format!("task {place} ({}) of run {id} of {owner}", slot.task);
        demand(slot.after.iter().all(|before| run.has_completed(*before)), || {
            format!("{} started out of order", task())
        })?;
        if !run.has_completed(place) {
            return Ok(());
        }
        let has_run =
            slot.task != "probe" || self.succeeded.contains(&format!("{}/{id}/{place}", instance.uid));
        demand(has_run, || format!("{} is complete, and never succeeded", task()))?;
        let Some(child) = slot.task.strip_prefix("backup-") else { return Ok(()) };
        let runs =
            self.instances.get(&format!("{owner}-{child}")).into_iter().flat_map(|child| child.runs.values());
        let backups = runs
            .filter(|its| {
                its.since > run.since && its.plan() == "backup" && its.token().is_none() && its.is_complete()
            })
            .count();
        demand(backups == 1, || {
            format!("{} is complete, and its child has made {backups} backups for it", task())
        })
    }

    pub fn probe_started(&self, owner: &str, key: &str) -> Verdict {
        let [uid, run, slot] = key.split('/').collect::<Vec<_>>()[..] else {
            return Err(format!("the key {key} is malformed"));
        };
        let instance = self.instances.get(owner).filter(|instance| instance.uid == uid);
        let stored = instance
            .and_then(|it| it.runs.get(&run.parse().ok()?)?.tasks.get(&slot.parse().ok()?))
            .map(String::as_str);
        demand(matches!(stored, Some("running" | "stopping")), || {
            format!("task {slot} of run {run} of {owner} ran, and the disk has it as {stored:?}")
        })
    }

    pub fn probe_succeeded(&mut self, key: &str) {
        self.succeeded.insert(key.into());
    }

    pub fn applied(&mut self, object: &Value, creates: bool) -> Verdict {
        let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap();
        let owner =
            format!("{}/{}", text("/metadata/namespace"), text("/metadata/labels/kudo.dev~1instance"));
        let item = format!(
            "{}/{}/{}",
            text("/apiVersion").split_once('/').map_or("", |(group, _)| group),
            text("/kind"),
            text("/metadata/name")
        );
        let instance = self.instances.get_mut(&owner).filter(|instance| instance.objects.contains(&item));
        let instance =
            instance.ok_or_else(|| format!("{item} was applied, and is not in the inventory of {owner}"))?;
        let run = instance
            .runs
            .values_mut()
            .find(|run| run.is_open())
            .ok_or_else(|| format!("{item} was applied outside any run"))?;
        let is_repeated =
            creates && text("/kind") == "Job" && !run.jobs.insert(run.row["round"].as_u64().unwrap());
        demand(!is_repeated, || format!("one run of {owner} has created its Job twice"))
    }
}

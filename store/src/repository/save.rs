//! Writes what has changed in an instance, in one commit.

use phaseline_plans::instance::{Delta, Instance, Life, RunRecord};
use phaseline_plans::run::Part;

use super::{LIVE, Repository};
use crate::format::{
    HeadRow, HistoryRow, InputsRow, ObjectRow, PipeRow, RevisionRow, RunRow, StepRow, TaskRow, encode,
    numbered, object_item, part_item,
};
use crate::store::{Commit, StoreError, Table};

impl Repository {
    pub async fn save(&self, instance: &Instance, delta: &Delta) -> Result<(), StoreError> {
        let mut commit = Commit::new(instance.head.id.to_string());
        if instance.head.life == Life::Gone {
            let all = [&LIVE[..], &[Table::Active, Table::Related, Table::History, Table::Revision]].concat();
            for record in self.store.read(&commit.owner, &all).await? {
                commit.write(record.table, record.item, None);
            }
            return self.commit(commit).await;
        }
        if delta.head {
            let has_relations = instance.head.destination().operator().listing.has_relations();
            commit.write(Table::Instance, "", encode(HeadRow::of(&instance.head)));
            commit.write(Table::Active, "", instance.has_work().then(Vec::new));
            commit.write(Table::Related, "", has_relations.then(Vec::new));
        }
        write_revisions(&mut commit, delta);
        write_retired_runs(&mut commit, instance, delta);
        for (place, record) in instance.recent_runs.iter().enumerate() {
            write_run(&mut commit, place, record, delta);
        }
        write_inventory(&mut commit, instance, delta);
        if commit.writes.is_empty() { Ok(()) } else { self.commit(commit).await }
    }
}

fn write_revisions(commit: &mut Commit, delta: &Delta) {
    for (revision, ended_as) in &delta.replaced_revisions {
        commit.write(
            Table::Revision,
            numbered(revision.number),
            encode(RevisionRow::earlier(revision, *ended_as)),
        );
    }
    for &number in &delta.forgotten_revisions {
        commit.write(Table::Revision, numbered(number), None);
    }
}

fn write_retired_runs(commit: &mut Commit, instance: &Instance, delta: &Delta) {
    for record in &delta.retired_runs {
        let run = &record.run;
        for step in run.plan.steps() {
            commit.write(Table::Step, part_item(run.id(), step.number()), None);
        }
        for slot in run.plan.slots() {
            commit.write(Table::Task, part_item(run.id(), slot.number()), None);
        }
        if record.work.is_history() {
            commit.write(
                Table::History,
                numbered(run.id()),
                encode(HistoryRow::of(&instance.head.id, record)),
            );
        }
    }
    for &run in &delta.forgotten_runs {
        commit.write(Table::History, numbered(run), None);
    }
    let remaining = instance.recent_runs.len();
    for vacated in remaining..remaining + delta.retired_runs.len() {
        commit.write(Table::Run, vacated.to_string(), None);
    }
}

/// A run's record is named by its place among the recent runs, which changes only along with the head.
fn write_run(commit: &mut Commit, place: usize, record: &RunRecord, delta: &Delta) {
    let run = &record.run;
    if delta.head || delta.parts.contains(&(run.id(), Part::Plan)) {
        commit.write(Table::Run, place.to_string(), encode(RunRow::of(record)));
    }
    for (_, changed) in delta.parts.iter().filter(|(id, _)| *id == run.id()) {
        match *changed {
            Part::Plan | Part::Phase(_) => {}
            Part::Step(step) => {
                let row = StepRow::of(run.step(step));
                commit.write(Table::Step, part_item(run.id(), step.number()), row.and_then(encode));
            }
            Part::Task(slot) => {
                let row = TaskRow::of(run.task_state(slot));
                commit.write(Table::Task, part_item(run.id(), slot.number()), row.and_then(encode));
            }
        }
    }
}

fn write_inventory(commit: &mut Commit, instance: &Instance, delta: &Delta) {
    for key in &delta.objects {
        let row = instance.inventory.get(key).map(ObjectRow::of);
        commit.write(Table::Object, object_item(key), row.and_then(encode));
    }
    for &run in &delta.inputs {
        let row = instance.inputs.get(&run).map(|inputs| InputsRow::of(run, inputs));
        commit.write(Table::Inputs, numbered(run), row.and_then(encode));
    }
    for key in &delta.pipes {
        let row = instance.pipes.get(key).map(|record| PipeRow::of(key, record));
        commit.write(Table::Pipe, object_item(key), row.and_then(encode));
    }
}

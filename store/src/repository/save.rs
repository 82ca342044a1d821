//! Writes what has changed in an instance, in one commit.

use std::collections::BTreeSet;

use phaseline_plans::instance::{Delta, Instance, Life, RunRecord};
use phaseline_plans::plan::StepIx;
use phaseline_plans::run::{Part, Run};

use super::{LIVE, Repository};
use crate::format::{
    Block, FoldRow, FootprintRow, HeadRow, HistoryRow, InputsRow, LoopRow, MemoRow, ObjectRow, OutputRow,
    PipeRow, RevisionRow, RunRow, StepRow, TaskRow, encode, footprint_item, numbered, object_item,
    output_item, part_item,
};
use crate::store::{Commit, StoreError, Table};

impl Repository {
    /// `version` is the one at which the instance was [loaded](Self::load_to_change).
    pub async fn save(
        &self,
        instance: &Instance,
        delta: &Delta,
        version: Option<u64>,
    ) -> Result<(), StoreError> {
        let mut commit = Commit::new(instance.head.id.to_string());
        commit.expects = version;
        if instance.head.life == Life::Gone {
            let all = [
                &LIVE[..],
                &[Table::Active, Table::Related, Table::Attended, Table::History, Table::Revision],
            ]
            .concat();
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
            commit.write(Table::Attended, "", instance.head.needs_attending().then(Vec::new));
        }
        write_revisions(&mut commit, delta);
        write_retired_runs(&mut commit, instance, delta);
        for (place, record) in instance.recent_runs.iter().enumerate() {
            write_run(&mut commit, place, record, delta);
        }
        write_inventory(&mut commit, instance, delta);
        write_outputs_and_footprints(&mut commit, instance, delta);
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
            write_step_and_tasks(commit, run, step, false);
        }
        for block in Block::all(&run.plan) {
            commit.write(Table::Fold, block.item(run.id()), None);
        }
        for phase in &record.unrolled {
            commit.write(Table::Loop, part_item(run.id(), phase.number()), None);
        }
        let just_dropped = delta.memos.iter().filter(|(id, _)| *id == run.id()).map(|(_, slot)| slot);
        for &slot in record.memos.keys().chain(just_dropped) {
            commit.write(Table::Memo, part_item(run.id(), slot), None);
        }
        for task in record.outputs.keys() {
            commit.write(Table::Output, output_item(Some(run.id()), task), None);
        }
        if record.work.is_in_history() {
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
    let mut blocks = BTreeSet::new();
    for &(_, part) in delta.parts.iter().filter(|(id, _)| *id == run.id()) {
        let step = match part {
            Part::Plan | Part::Phase(_) => continue,
            Part::Step(step) => step,
            Part::Task(slot) => run.plan[slot].step,
        };
        blocks.extend(Block::of(&run.plan, step));
        write_part(commit, run, part, true);
    }
    // A retry may repeat a step of a block that has been folded.
    let may_be_folded = delta.resumed_runs.contains(&run.id());
    for block in blocks {
        let fold = FoldRow::of(run, block);
        if fold.is_some() || may_be_folded {
            for step in block.steps(&run.plan) {
                write_step_and_tasks(commit, run, step, fold.is_none());
            }
            commit.write(Table::Fold, block.item(run.id()), fold.and_then(encode));
        }
    }
    for &(_, phase) in delta.loops.iter().filter(|(id, _)| *id == run.id()) {
        commit.write(Table::Loop, part_item(run.id(), phase.number()), encode(LoopRow::of(&run.plan, phase)));
    }
    for &(_, slot) in delta.memos.iter().filter(|(id, _)| *id == run.id()) {
        let row = record.memos.get(&slot).map(|memo| MemoRow::of(run.id(), slot, memo));
        commit.write(Table::Memo, part_item(run.id(), slot), row.and_then(encode));
    }
}

/// Writes the records of a step and its tasks if it `is_kept`, and otherwise removes them.
fn write_step_and_tasks(commit: &mut Commit, run: &Run, step: StepIx, is_kept: bool) {
    for part in [Part::Step(step)].into_iter().chain(run.plan[step].slots().map(Part::Task)) {
        write_part(commit, run, part, is_kept);
    }
}

fn write_part(commit: &mut Commit, run: &Run, part: Part, is_kept: bool) {
    match part {
        Part::Plan | Part::Phase(_) => {}
        Part::Step(step) => {
            let row = StepRow::of(run.step(step)).filter(|_| is_kept);
            commit.write(Table::Step, part_item(run.id(), step.number()), row.and_then(encode));
        }
        Part::Task(slot) => {
            let row = TaskRow::of(run.task_state(slot)).filter(|_| is_kept);
            commit.write(Table::Task, part_item(run.id(), slot.number()), row.and_then(encode));
        }
    }
}

fn write_outputs_and_footprints(commit: &mut Commit, instance: &Instance, delta: &Delta) {
    for (run, task) in &delta.outputs {
        let outputs = match run {
            Some(run) => instance.recent_runs.iter().find(|it| it.run.id() == *run).map(|it| &it.outputs),
            None => Some(&instance.outputs),
        };
        let row =
            outputs.and_then(|outputs| outputs.get(task)).map(|outputs| OutputRow::of(*run, task, outputs));
        commit.write(Table::Output, output_item(*run, task), row.and_then(encode));
    }
    for key in &delta.footprints {
        let row = instance.footprints.get(key).map(|footprint| FootprintRow::of(footprint));
        commit.write(Table::Footprint, footprint_item(key), row.and_then(encode));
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

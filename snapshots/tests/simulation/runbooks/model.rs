//! What a runbook guarantees, judged by the commands and evictions that reach the cluster.

use std::collections::{BTreeMap, BTreeSet};

use super::outline::{ITEMS, Kind, Outline, Step};
use crate::model::Verdict;

/// A step's name, and the index of its item. Outside a loop, that is 0.
pub type Turn = (String, usize);

/// The turn of a label such as `s10`, `s10[2]` or `s10[db-0]`.
pub fn turn_of(label: &str) -> Turn {
    let (step, item) = label.trim_end_matches(']').split_once('[').unwrap_or((label, "0"));
    let index = match item.strip_prefix("db-") {
        Some(ordinal) => ITEMS - 1 - ordinal.parse::<usize>().unwrap(),
        None => item.parse().unwrap(),
    };
    (step.to_owned(), index)
}

/// A command, as its words describe it.
pub struct Call {
    pub verb: String,
    pub run: u64,
    pub turn: Turn,
    /// The value of `V`, which is higher in each change than in any before.
    pub value: u64,
    pub flag: bool,
    /// The output of the task `snapshot`, as the command has read it.
    pub snapshot: String,
}

#[derive(Default)]
struct Run {
    flag: bool,
    succeeded: BTreeSet<Turn>,
    /// How many requests had been made that may resume it, when each turn last began.
    began_after: BTreeMap<Turn, u64>,
    /// The items whose pods it has evicted.
    evicted: BTreeSet<usize>,
    /// A main step has begun since `finally` last did.
    owes_finally: bool,
}

pub struct Model {
    pub outline: Outline,
    runs: BTreeMap<u64, Run>,
    /// The run of `update` that was last heard from.
    latest: u64,
    /// The approvals that have been sent and not refused, by run.
    pub approvals: BTreeSet<(u64, Turn)>,
    /// How many requests have been made that may resume a failed run.
    pub resumptions: u64,
    /// Work that has begun, has an undo, and has not been undone, by the value that it was done for.
    to_undo: BTreeSet<(u64, Turn)>,
    /// The values for which an irreversible step has begun, since the last forced rollback.
    irreversible: BTreeSet<u64>,
}

impl Model {
    pub fn new(outline: Outline) -> Self {
        Self {
            outline,
            runs: BTreeMap::new(),
            latest: 0,
            approvals: BTreeSet::new(),
            resumptions: 0,
            to_undo: BTreeSet::new(),
            irreversible: BTreeSet::new(),
        }
    }

    /// Every turn that a run with this flag takes, each with its place: the phase, the batch and the step.
    fn turns(&self, flag: bool) -> Vec<([usize; 3], &Step, usize)> {
        let mut turns = Vec::new();
        for (number, phase) in self.outline.phases.iter().enumerate().filter(|(_, it)| flag || !it.needs_flag)
        {
            let (items, batch) = phase.repetition.map_or((1, 1), |it| (ITEMS, it.batch));
            for (place, step) in phase.steps.iter().enumerate().filter(|(_, it)| flag || !it.needs_flag) {
                turns.extend((0..items).map(|item| ([number, item / batch, place], step, item)));
            }
        }
        turns
    }

    fn check_is_over(&self, id: u64, step: &Step, item: usize) -> Verdict {
        let run = &self.runs[&id];
        let turn = (step.name.clone(), item);
        if step.kind == Kind::Gate && !self.approvals.contains(&(id, turn.clone())) {
            Err(format!("run {id} has passed the gate {turn:?} unapproved"))
        } else if step.runs_a_command() && !run.succeeded.contains(&turn) {
            Err(format!("run {id} has skipped {turn:?}"))
        } else if step.kind == Kind::Eviction && !run.evicted.contains(&item) {
            Err(format!("run {id} has not evicted the pod of {turn:?}"))
        } else {
            Ok(())
        }
    }

    pub fn command_began(&mut self, call: &Call) -> Verdict {
        match call.verb.as_str() {
            "begin" | "do" => self.main_step_began(call)?,
            "finally" => self.runs.entry(call.run).or_default().owes_finally = false,
            "child" => _ = self.to_undo.insert((call.value, call.turn.clone())),
            _ => {}
        }
        Ok(())
    }

    fn main_step_began(&mut self, call: &Call) -> Verdict {
        if call.run != self.latest {
            self.check_finally_has_run()?;
        }
        self.latest = call.run;
        let run = self.runs.entry(call.run).or_default();
        run.flag = call.flag;
        run.owes_finally = true;
        if call.verb == "begin" {
            return Ok(());
        }
        let began_before = run.began_after.insert(call.turn.clone(), self.resumptions);
        let (name, item) = &call.turn;
        if call.snapshot != format!("of-{}", call.run) {
            return Err(format!("run {} has read the snapshot {}", call.run, call.snapshot));
        }
        let turns = self.turns(call.flag);
        let own = turns.iter().find(|(_, step, its_item)| step.name == *name && its_item == item);
        let &(place, step, _) = own.ok_or(format!("{name} has run, although its `when` is false"))?;
        for (other, earlier, its_item) in &turns {
            if other[..2] < place[..2] || (*other < place && its_item == item) {
                self.check_is_over(call.run, earlier, *its_item)?;
            }
        }
        if step.kind == Kind::CommandAtMostOnce && began_before == Some(self.resumptions) {
            return Err(format!("{:?} has atMostOnce, and has run again unasked", call.turn));
        }
        let has_undo = step.has_undo;
        if step.is_irreversible {
            self.irreversible.insert(call.value);
        }
        if has_undo {
            self.to_undo.insert((call.value, call.turn.clone()));
        }
        Ok(())
    }

    pub fn command_succeeded(&mut self, call: &Call) {
        match call.verb.as_str() {
            "do" => _ = self.runs.entry(call.run).or_default().succeeded.insert(call.turn.clone()),
            "undo" => _ = self.to_undo.remove(&(call.value, call.turn.clone())),
            _ => {}
        }
    }

    /// A plan has at most one step that evicts. Pods come with the highest ordinal first.
    pub fn evicted(&mut self, ordinal: usize) -> Verdict {
        let item = ITEMS - 1 - ordinal;
        let run = self.runs.get_mut(&self.latest).ok_or("a pod is evicted outside any run")?;
        if run.evicted.insert(item) {
            Ok(())
        } else {
            Err(format!("run {} has evicted pod {ordinal} twice", self.latest))
        }
    }

    /// The history says that this run of `update` is complete.
    pub fn check_complete(&self, id: u64) -> Verdict {
        let run = self.runs.get(&id).ok_or(format!("run {id} is complete, and has done nothing"))?;
        if run.owes_finally {
            return Err(format!("run {id} is complete before its `finally`"));
        }
        self.turns(run.flag).into_iter().try_for_each(|(_, step, item)| self.check_is_over(id, step, item))
    }

    pub fn check_finally_has_run(&self) -> Verdict {
        match self.runs.iter().find(|(_, run)| run.owes_finally) {
            Some((id, _)) => Err(format!("run {id} has ended without its `finally`")),
            None => Ok(()),
        }
    }

    /// A forced rollback has been acknowledged.
    pub fn forgive_irreversible_steps(&mut self) {
        self.irreversible.clear();
    }

    /// A rollback has converged on this value.
    pub fn check_rolled_back(&self, value: u64) -> Verdict {
        if let Some((later, turn)) = self.to_undo.iter().find(|(done_for, _)| *done_for > value) {
            return Err(format!("the rollback to V={value} has not undone {turn:?} of V={later}"));
        }
        match self.irreversible.last().filter(|later| **later > value) {
            Some(later) => {
                Err(format!("the rollback to V={value} has passed an irreversible step of V={later}"))
            }
            None => Ok(()),
        }
    }
}

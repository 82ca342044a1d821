//! The `loop` and `fold` records.
//!
//! A loop of 10,000 items must not leave a record for each of its steps and tasks, since the cluster store
//! writes all of an instance's records at once. So when a block of items has completed, one `fold` takes
//! the place of those records. It keeps which steps were skipped, and not how long each took.

use std::ops::Range;
use std::sync::Arc;

use phaseline_plans::plan::{PhaseIx, Plan, StepIx};
use phaseline_plans::run::Run;
use phaseline_plans::run::group::{Outcome, Step};
use phaseline_plans::time::Time;
use phaseline_plans::variables::Item;
use serde::{Deserialize, Serialize};

use super::is_default;
use super::variables::ItemRow;

/// How many items one fold covers.
const BLOCK: usize = 64;

/// The items of one loop in one run. It never changes.
#[derive(Serialize, Deserialize)]
pub struct LoopRow {
    items: Vec<ItemRow>,
}

impl LoopRow {
    pub fn of(plan: &Plan, phase: PhaseIx) -> Self {
        Self { items: plan[phase].items().iter().map(ItemRow::of).collect() }
    }

    pub fn decode(self) -> Arc<[Item]> {
        self.items.into_iter().map(ItemRow::decode).collect()
    }
}

/// Some items of a loop that are folded together.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Block {
    phase: PhaseIx,
    number: usize,
}

impl Block {
    /// The block that a step is in. The items after a loop's last whole block are in none.
    pub fn of(plan: &Plan, step: StepIx) -> Option<Self> {
        let block = Self { phase: plan[step].phase, number: plan[step].turn? / BLOCK };
        (block.turns().end <= plan[block.phase].items().len()).then_some(block)
    }

    pub fn all(plan: &Plan) -> impl Iterator<Item = Self> {
        plan.phases().flat_map(|phase| {
            (0..plan[phase].items().len() / BLOCK).map(move |number| Self { phase, number })
        })
    }

    pub fn item(self, run: u64) -> String {
        format!("{run}/{}/{}", self.phase.number(), self.number)
    }

    fn turns(self) -> Range<usize> {
        self.number * BLOCK..(self.number + 1) * BLOCK
    }

    /// Last first, since that is the likeliest to be unfinished.
    pub fn steps(self, plan: &Plan) -> impl Iterator<Item = StepIx> {
        self.turns().rev().flat_map(move |turn| plan[self.phase].steps_of_turn(turn))
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FoldRow {
    finished_at: u64,
    /// The numbers of the steps, in order.
    #[serde(default, skip_serializing_if = "is_default")]
    skipped: Vec<usize>,
}

impl FoldRow {
    /// `None` unless every step of the block is complete or skipped.
    pub fn of(run: &Run, block: Block) -> Option<Self> {
        let mut fold = Self { finished_at: 0, skipped: Vec::new() };
        for step in block.steps(&run.plan) {
            let Step::Finished { outcome, finished_at, .. } = *run.step(step) else { return None };
            match outcome {
                Outcome::Complete => {}
                Outcome::Skipped => fold.skipped.push(step.number()),
                Outcome::Cancelled | Outcome::Failed => return None,
            }
            fold.finished_at = fold.finished_at.max(finished_at.0);
        }
        fold.skipped.sort_unstable();
        Some(fold)
    }

    pub fn has_skipped(&self, step: StepIx) -> bool {
        self.skipped.binary_search(&step.number()).is_ok()
    }

    pub fn step(&self, step: StepIx) -> Step {
        let at = Time(self.finished_at);
        if self.has_skipped(step) {
            return Step::unstarted(Outcome::Skipped, at);
        }
        Step::Finished {
            outcome: Outcome::Complete,
            started_at: at,
            finished_at: at,
            attempts: 1,
            retried_at: None,
        }
    }
}

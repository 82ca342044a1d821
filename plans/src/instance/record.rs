//! A run together with all that it was started with, and all that its tasks have told it.

use std::collections::BTreeMap;
use std::sync::Arc;

use rpds::RedBlackTreeMapSync;

use super::{
    Addressee, Cause, Decision, Delta, Memo, News, Notice, Permissions, RevisionSpec, Rollback, RunInputs,
    Signal, Work,
};
use crate::chart::Release;
use crate::names::InstanceId;
use crate::operator::{DEPLOY, UPDATE, UPGRADE};
use crate::params::Values;
use crate::plan::PhaseIx;
use crate::run::{Part, Run, Status};
use crate::variables::{OutputsByTask, Previous, Variables};
use crate::wants::Inputs;

const MAX_WARNINGS: usize = 100;

/// A run with its inputs. It stays among the recent runs after its obligation has left the list.
#[derive(Clone, Debug)]
pub struct RunRecord {
    pub run: Run,
    /// The id of the obligation that it carries out.
    pub obligation: u64,
    pub work: Work,
    pub cause: Cause,
    pub by_name: bool,
    pub permissions: Permissions,
    pub revision: RevisionSpec,
    pub overrides: Arc<Values>,
    pub warnings: Arc<Vec<String>>,
    /// For each task that found its work done, by slot: the run that had done it, if that is known.
    pub reused: Arc<BTreeMap<usize, Option<u64>>>,
    /// The rollback that it is part of.
    pub rollback: Option<Rollback>,
    /// The last converged revision as the run sees it. It is `None` at an install, and if the package does
    /// not read it.
    pub previous: Option<Arc<Previous>>,
    /// For a chart: what the run has rendered it with. It is stored among the run's inputs.
    pub release: Option<Arc<Release>>,
    /// What this run's own tasks have given.
    pub outputs: Arc<OutputsByTask>,
    /// By slot.
    pub memos: RedBlackTreeMapSync<usize, Memo>,
    /// The loops that have their items, in the order in which they got them, which decides their indices.
    pub unrolled: Vec<PhaseIx>,
    /// The signals that no task has asked for yet.
    pub early_signals: Arc<Vec<(Addressee, Signal)>>,
    pub decisions: Arc<Vec<Decision>>,
}

impl RunRecord {
    pub fn inputs<'a>(&'a self, id: &'a InstanceId, variables: &'a Variables) -> Inputs<'a> {
        Inputs {
            id,
            spec: &self.revision.spec,
            overrides: &self.overrides,
            now: self.run.header().started_at,
            variables,
            release: self.release.as_deref(),
        }
    }

    pub(super) fn stored_inputs(&self) -> RunInputs {
        RunInputs {
            revision: self.revision.number,
            started_at: self.run.header().started_at,
            overrides: Values::clone(&self.overrides),
            was_cut_short: false,
            release: self.release.clone(),
        }
    }

    /// Whether it is a plan such as `backup`, whose point is to do its Jobs and Pipes again.
    pub fn is_named_plan(&self) -> bool {
        self.by_name
            && !matches!(&self.work, Work::Plan(plan) if [DEPLOY, UPDATE, UPGRADE].contains(&&**plan))
    }

    pub fn is_undo(&self) -> bool {
        matches!(self.work, Work::Undo(_))
    }

    /// Why the part waits, how it failed, or that it completed without doing its work again.
    pub fn message(&self, part: Part) -> Option<String> {
        self.run.message(part).or_else(|| self.reuse(part))
    }

    pub(super) fn reuse(&self, part: Part) -> Option<String> {
        let earlier = match part {
            _ if self.run.status(part) != Status::Complete => None,
            Part::Task(slot) => self.reused.get(&slot.number()),
            Part::Step(step) => self.run.plan[step].slots().find_map(|slot| self.reused.get(&slot.number())),
            Part::Plan | Part::Phase(_) => None,
        };
        Some(match earlier? {
            Some(run) => format!("reused from run {run}"),
            None => "reused from an earlier instance".to_owned(),
        })
    }

    pub(super) fn warn(&mut self, part: Part, text: String, delta: &mut Delta) {
        if !self.warnings.contains(&text) && self.warnings.len() < MAX_WARNINGS {
            Arc::make_mut(&mut self.warnings).push(text.clone());
            delta.parts.insert((self.run.id(), Part::Plan));
            delta.notices.push(self.notice(part, News::Warning(text)));
        }
    }

    pub(super) fn notice(&self, part: Part, news: News) -> Notice {
        let path = [self.run.plan.name.clone()].into_iter().chain(self.run.path(part)).collect();
        Notice { run: self.run.id(), path, news }
    }
}

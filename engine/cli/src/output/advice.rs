//! What follows a result on stderr: what is still undone, and the command that deals with it.

use phaseline::status::{InstanceStatus, StatusTree};
use phaseline::{Cause, State, Status};

use super::{Printer, fleet, tree, unattended};
use crate::failure::{Exit, Failure, PROGRAM};
use crate::wire::{ApplyResult, Ending, FleetReport, Report, Runner};

impl Printer {
    /// Says what is still to be done for the instance, and gives the request's exit status.
    pub(super) fn conclude(&self, report: &Report) -> u8 {
        match (&report.ending, &report.tree) {
            (Ending::Failed { failure, .. }, _) => return self.fail(failure),
            (Ending::Recorded(_, runner), tree) => {
                if let Some(tree) = tree {
                    for failure in tree::failures(&tree.status) {
                        self.say(failure);
                    }
                    if let Some(wait) = unattended::window_wait(&tree.status) {
                        let name = &tree.status.instance;
                        self.help(&format!("{wait}; `{PROGRAM} plan retry {name} --now` starts it at once"));
                    }
                }
                self.help(&self.what_goes_on(*runner));
            }
            (ending, Some(tree)) => self.advise(tree, ending),
            (_, None) => {}
        }
        0
    }

    fn advise(&self, tree: &StatusTree, ending: &Ending) {
        let status = &tree.status;
        let name = &status.instance;
        let has_run_nothing = matches!(ending, Ending::Complete(plans) if plans.is_empty());
        let is_rollback_news = |status: &InstanceStatus| {
            let was_the_latest_run = status.run.as_ref().is_some_and(|run| run.cause == Cause::Rollback);
            status.state != State::Converged || (was_the_latest_run && !has_run_nothing)
        };
        for note in tree::notes(tree, &is_rollback_news) {
            self.say(note);
        }
        if tree::has_leftovers(tree) && status.parent.is_none() {
            self.help(&format!("`{PROGRAM} update --prune --instance {name}` removes what is left over"));
        }
        let retry = format!("`{PROGRAM} plan retry --instance {name}`");
        let latest = status.run.as_ref().map(|run| run.status);
        if latest == Some(Status::Pending) {
            self.help(&self.what_goes_on(Runner::Nobody));
        }
        if status.state == State::Failed {
            self.help(&format!("{name} is FAILED, and {retry} resumes what did not complete"));
        } else if matches!(latest, Some(Status::FatalError | Status::Cancelled)) {
            self.help(&format!("the latest run did not complete, and {retry} resumes it"));
        }
    }

    /// Who goes on with a request once this command has ended.
    pub fn what_goes_on(&self, runner: Runner) -> String {
        match runner {
            Runner::Nobody if self.store_is_shared => {
                format!(
                    "a controller, serve, or the command that runs the instance goes on with it; if there is none, `{PROGRAM} resume` does"
                )
            }
            Runner::Nobody => format!("`{PROGRAM} resume` runs what is unfinished"),
            Runner::Serve { pid } => format!("the serve process {pid} goes on with it"),
            Runner::Command { pid } => format!(
                "process {pid} runs it for as long as its own command lasts, and `{PROGRAM} resume` runs it to its end"
            ),
        }
    }

    /// The result may go to a file, and the log of a CI job should still say what has failed.
    pub(super) fn name_what_is_undone(&self, report: &FleetReport) {
        for applied in report.instances.iter().filter(|applied| applied.result == ApplyResult::Failed) {
            self.fail(&Failure::new(
                Exit::Failed,
                format!("{}: {}", applied.id, applied.message.as_deref().unwrap_or("")),
            ));
        }
        if report.has_timed_out {
            self.fail(&Failure::new(Exit::TimedOut, "the wait timed out; no plan is cancelled"));
        }
        if fleet::exit_of_report(report).is_some() {
            self.help("applying again resumes what has failed or is unfinished, and then starts the rest");
        }
    }
}

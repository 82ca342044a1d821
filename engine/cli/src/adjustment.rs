//! Options that change only how an answer is reported. The process that holds the state never sees them.

use crate::args::Adjustment;
use crate::failure::{Exit, Failure};
use crate::output::Printer;
use crate::wire::Answer;

/// Prints the outcome, and gives the exit status.
pub fn finish(printer: Printer, outcome: Result<Answer, Failure>, adjustment: Option<Adjustment>) -> u8 {
    match (adjustment, outcome) {
        (Some(Adjustment::NamesOnly), Ok(Answer::Instances(instances))) => {
            let names: Vec<String> = instances.into_iter().map(|status| status.instance).collect();
            let text = names.iter().map(|name| format!("{name}\n")).collect();
            printer.finish(Ok(Answer::Local { text, data: names.into() }))
        }
        (Some(Adjustment::LatestRevisions(count)), Ok(Answer::Revisions(mut revisions))) => {
            let latest = revisions.split_off(revisions.len().saturating_sub(count));
            printer.finish(Ok(Answer::Revisions(latest)))
        }
        (Some(Adjustment::IgnoreNotFound), Err(failure)) if failure.is_no_instance => {
            printer.tell(&format!("Nothing to uninstall: {}.", failure.message));
            printer.finish(Ok(Answer::Nothing))
        }
        (Some(Adjustment::FailOnChange), Ok(Answer::Preview(preview)))
            if !preview.runs.is_empty() || !preview.changes.is_empty() =>
        {
            printer.finish(Ok(Answer::Preview(preview))).max(Exit::Failed as u8)
        }
        (_, outcome) => printer.finish(outcome),
    }
}

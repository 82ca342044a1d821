//! All that is printed. Results go to stdout; progress, warnings and errors to stderr.

pub mod diff;
pub mod log;
mod preview;
pub mod problems;
mod results;
pub mod text;
mod timeline;
mod tree;
mod upgrades;

use std::io::{IsTerminal, Write};

use console::{Term, style};
use indicatif::{ProgressBar, ProgressStyle};
use phaseline::{News, Notice};

use self::text::{clean, quote};
use self::tree::Painter;
use crate::args::{Format, Global, LogFormat, SYSTEM_NAMESPACE, StoreKind};
use crate::failure::{Failure, PROGRAM};
use crate::wire::{Answer, Ending, Report, Runner, Tree};

pub struct Printer {
    format: Format,
    logs_json: bool,
    simulated: bool,
    /// The options with which a suggested command reaches the same instance.
    options: String,
    live: Option<ProgressBar>,
}

pub fn what_goes_on(runner: Runner) -> String {
    match runner {
        Runner::Nobody => format!("{PROGRAM} resume` runs what is unfinished"),
        Runner::Serve { pid } => format!("the serve process {pid} is running it"),
        Runner::Command { pid } => format!(
            "process {pid} runs it for as long as its own command lasts, and {PROGRAM} resume` runs it to its end"
        ),
    }
}

impl Printer {
    pub fn new(global: &Global) -> Self {
        Self {
            format: global.output,
            logs_json: global.log_format == LogFormat::Json,
            simulated: false,
            options: String::new(),
            live: None,
        }
    }

    pub fn begin(&mut self, global: &Global, simulated: bool) {
        let path = |path: &Option<std::path::PathBuf>| path.as_ref().map(|path| path.display().to_string());
        let storage = &global.storage;
        let given = [
            ("--state", path(&global.state)),
            ("--kubeconfig", path(&global.kubeconfig)),
            ("--context", global.context.clone()),
            ("-n", global.namespace.clone()),
            ("--store", (storage.store == StoreKind::Cluster).then(|| "cluster".into())),
            ("--store-namespace", Some(storage.store_namespace.clone()).filter(|it| it != SYSTEM_NAMESPACE)),
            ("--shard", storage.shard.clone()),
        ];
        self.options = given
            .iter()
            .filter_map(|(flag, value)| Some(format!(" {flag} {}", quote(value.as_ref()?))))
            .collect();
        self.simulated = simulated;
        if simulated {
            self.options.insert_str(0, " --simulate");
            self.say(style("Simulated cluster: nothing here reaches Kubernetes.").for_stderr().magenta());
        }
    }

    pub fn is_live(&self) -> bool {
        std::io::stderr().is_terminal() && !console::is_dumb() && !self.logs_json
    }

    /// A reader that has gone is no reason to stop a plan, so errors are ignored.
    fn say(&self, line: impl std::fmt::Display) {
        if self.logs_json {
            return log::line(&line.to_string());
        }
        let line = format!("{line}\n");
        let print = || _ = std::io::stderr().write_all(line.as_bytes());
        self.live.as_ref().map_or_else(print, |live| live.suspend(print));
    }

    pub fn warn(&self, text: &str) {
        self.say(format!("{} {}", style("warning:").for_stderr().yellow().bold(), clean(text)));
    }

    pub fn tell(&self, text: &str) {
        self.say(clean(text));
    }

    pub fn notice(&self, notice: &Notice) {
        match &notice.news {
            _ if self.logs_json => log::notice(notice),
            News::Warning(text) => self.warn(&format!("{}: {text}", notice.instance.name)),
            News::Removed(object) if self.is_live() => {
                self.say(clean(&format!("{}: removed {object}", notice.instance.name)))
            }
            _ => self.say(format!("{} {}", notice.at, clean(&notice.to_string()))),
        }
    }

    pub fn draw(&mut self, trees: &[Tree]) {
        let (rows, columns) = Term::stderr().size();
        let lines = Painter::STDERR.progress(trees, usize::from(rows).saturating_sub(1));
        let lines: Vec<_> = lines
            .iter()
            .map(|line| console::truncate_str(line, usize::from(columns).saturating_sub(1), "…"))
            .collect();
        let plain =
            || ProgressStyle::with_template("{msg}").unwrap_or_else(|_| ProgressStyle::default_spinner());
        self.live
            .get_or_insert_with(|| ProgressBar::no_length().with_style(plain()))
            .set_message(lines.join("\n"));
    }

    /// Prints the result, and gives the exit status.
    pub fn finish(mut self, outcome: Result<Answer, Failure>) -> u8 {
        let reports = match &outcome {
            Ok(Answer::Request(report)) => std::slice::from_ref(report),
            Ok(Answer::Resumed(reports) | Answer::Checked(reports, _)) => reports,
            _ => &[],
        };
        match self.live.take() {
            Some(live) if outcome.is_err() => {
                live.finish_and_clear();
                self.say(live.message());
            }
            Some(live) => {
                live.finish_and_clear();
                let ran = reports
                    .iter()
                    .filter(|report| !matches!(&report.ending, Ending::Complete(plans) if plans.is_empty()));
                let trees = ran.filter_map(|report| report.tree.as_ref());
                trees.for_each(|tree| {
                    self.say(Painter::STDERR.progress(std::slice::from_ref(tree), usize::MAX).join("\n"))
                });
            }
            None => {}
        }
        if let Ok(Answer::Preview(preview)) = &outcome {
            preview.warnings.iter().for_each(|warning| self.warn(warning));
        }
        if let Ok(answer) = &outcome {
            let text = results::render(answer, self.format, if self.simulated { " (simulated)" } else { "" });
            match std::io::stdout().write_all(text.as_bytes()) {
                Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
                    return self.fail(&Failure::new(
                        crate::failure::Exit::Failed,
                        format!("the result cannot be written: {error}"),
                    ));
                }
                _ => {}
            }
        }
        if let Ok(
            Answer::Checked(_, proposals) | Answer::Proposals(proposals) | Answer::Policy(_, proposals),
        ) = &outcome
        {
            upgrades::next_step(proposals).iter().for_each(|help| self.help(help));
        }
        let statuses: Vec<_> = reports
            .iter()
            .map(|report| self.conclude(report))
            .chain(outcome.as_ref().err().map(|failure| self.fail(failure)))
            .collect();
        let verdict = match &outcome {
            Ok(Answer::Verdict { exit, .. }) => exit.map(|exit| exit as u8),
            Ok(Answer::Preview(preview)) => {
                preview.failure.as_ref().map(|_| crate::failure::Exit::Failed as u8)
            }
            _ => None,
        };
        statuses.into_iter().chain(verdict).max().unwrap_or(0)
    }

    fn conclude(&self, report: &Report) -> u8 {
        let name = &report.instance.name;
        match (&report.ending, report.tree.as_ref()) {
            (Ending::Failed(failure), _) => return self.fail(failure),
            (Ending::Recorded(_, runner), _) => self.help(&what_goes_on(*runner)),
            (_, Some(tree)) => {
                tree::notes(tree).iter().for_each(|note| self.say(note));
                if tree::has_leftovers(tree) && tree.status.parent.is_none() {
                    self.help(&format!(
                        "{PROGRAM} update --prune --instance {name}` removes what is left over"
                    ));
                }
                match tree.status.run.as_ref().map(|run| run.status) {
                    Some(phaseline::Status::Pending) => self.help(&what_goes_on(Runner::Nobody)),
                    Some(phaseline::Status::FatalError | phaseline::Status::Cancelled) => {
                        self.help(&format!("the latest run did not complete, and {PROGRAM} plan retry --instance {name}` resumes it"));
                    }
                    _ => {}
                }
            }
            (_, None) => {}
        }
        0
    }

    fn help(&self, help: &str) {
        let help = help.replace(PROGRAM, &format!("`{}{}", crate::args::help::program(), self.options));
        self.say(format!("{} {}", style("help:").for_stderr().cyan().bold(), clean(&help)));
    }

    fn fail(&self, failure: &Failure) -> u8 {
        for line in failure.message.lines() {
            self.say(format!(
                "{} {}",
                style("error:").for_stderr().red().bold(),
                clean(&problems::relative(line))
            ));
        }
        problems::lines(&failure.problems, "  ", console::Style::for_stderr)
            .iter()
            .for_each(|line| self.say(line));
        failure.help.iter().for_each(|help| self.help(help));
        failure.exit as u8
    }
}

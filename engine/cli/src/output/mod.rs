//! All that is printed. Results go to stdout; progress, warnings and errors to stderr.

mod advice;
pub mod diff;
mod fleet;
mod health;
pub mod log;
mod preview;
pub mod problems;
mod results;
pub mod text;
mod timeline;
mod tree;
pub mod unattended;
mod upgrades;

use std::io::{IsTerminal, Write};

use console::{Term, style};
use indicatif::{ProgressBar, ProgressStyle};
use phaseline::status::StatusTree;
use phaseline::{ContainerLog, News, Notice};

use self::text::{clean, quote};
use self::tree::Painter;
use crate::args::{Format, Global, LogFormat, SYSTEM_NAMESPACE, StoreKind};
use crate::failure::{Exit, Failure, PROGRAM};
use crate::wire::{Answer, Ending, Report};

pub struct Printer {
    pub format: Format,
    logs_json: bool,
    simulated: bool,
    store_is_shared: bool,
    /// The options with which a suggested command reaches the same instance.
    options: String,
    options_for_any_namespace: String,
    live: Option<ProgressBar>,
}

impl Printer {
    pub fn new(global: &Global) -> Self {
        Self {
            format: global.output,
            logs_json: global.log_format == LogFormat::Json,
            simulated: false,
            store_is_shared: global.storage.store == StoreKind::Cluster,
            options: String::new(),
            options_for_any_namespace: String::new(),
            live: None,
        }
    }

    /// Notes the global options that a suggested command must repeat, and says if the cluster is simulated.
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
        let option =
            |(flag, value): &(&str, Option<String>)| Some(format!(" {flag} {}", quote(value.as_ref()?)));
        self.options = given.iter().filter_map(option).collect();
        self.options_for_any_namespace =
            given.iter().filter(|(flag, _)| *flag != "-n").filter_map(option).collect();
        self.simulated = simulated;
        if simulated {
            self.options.insert_str(0, " --simulate");
            self.options_for_any_namespace.insert_str(0, " --simulate");
            self.say(style("Simulated cluster: nothing here reaches Kubernetes.").for_stderr().magenta());
        }
    }

    /// The global options that a command must repeat in order to reach the same state, each after a space.
    pub fn options_for_any_namespace(&self) -> &str {
        &self.options_for_any_namespace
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
        match &self.live {
            Some(live) => live.suspend(print),
            None => print(),
        }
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

    pub fn container_log(&self, instance: &str, log: &ContainerLog) {
        for line in health::log(instance, log) {
            self.say(line);
        }
    }

    pub fn draw(&mut self, trees: &[StatusTree]) {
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
        let live = self.live.take();
        if let Some(live) = &live {
            live.finish_and_clear();
        }
        let answer = match outcome {
            Ok(answer) => answer,
            Err(failure) => {
                if let Some(live) = live {
                    self.say(live.message());
                }
                return self.fail(&failure);
            }
        };
        let reports = match &answer {
            Answer::Request(report) => std::slice::from_ref(&**report),
            Answer::Resumed(reports) | Answer::Checked(reports, _) => reports,
            _ => &[],
        };
        if live.is_some() {
            self.draw_final_trees(reports);
        }
        if let Err(failure) = self.print(&answer) {
            return self.fail(&failure);
        }
        let statuses: Vec<_> = reports.iter().map(|report| self.conclude(report)).collect();
        statuses.into_iter().chain(exit_of_finding(&answer).map(|exit| exit as u8)).max().unwrap_or(0)
    }

    /// Leaves the tree of each request that ran a plan on the terminal, whatever its height.
    fn draw_final_trees(&self, reports: &[Report]) {
        for report in reports {
            let ran_nothing = matches!(&report.ending, Ending::Complete(plans) if plans.is_empty());
            if !ran_nothing && let Some(tree) = &report.tree {
                self.say(Painter::STDERR.progress(std::slice::from_ref(tree), usize::MAX).join("\n"));
            }
        }
    }

    fn print(&self, answer: &Answer) -> Result<(), Failure> {
        if let Answer::Preview(preview) = answer {
            for warning in &preview.warnings {
                self.warn(warning);
            }
        }
        if let Answer::FleetForecast(forecast) = answer {
            for warning in forecast.instances.iter().flat_map(|each| &each.preview.warnings) {
                self.warn(warning);
            }
        }
        let text = results::render(answer, self.format, if self.simulated { " (simulated)" } else { "" });
        if let Err(error) = std::io::stdout().write_all(text.as_bytes())
            && error.kind() != std::io::ErrorKind::BrokenPipe
        {
            return Err(Failure::new(Exit::Failed, format!("the result cannot be written: {error}")));
        }
        if let Answer::Checked(_, proposals) | Answer::Proposals(proposals) | Answer::Policy(_, proposals) =
            answer
            && let Some(help) = upgrades::next_step(proposals)
        {
            self.help(&help);
        }
        if let Answer::Fleet(report) = answer {
            self.name_what_is_undone(report);
        }
        Ok(())
    }

    pub fn help(&self, help: &str) {
        let with_options = format!("`{}{}", crate::args::help::program(), self.options);
        let help = help.replace(&format!("`{PROGRAM}"), &with_options);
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
        for line in problems::lines(&failure.problems, "  ", console::Style::for_stderr) {
            self.say(line);
        }
        if let Some(help) = &failure.help {
            self.help(help);
        }
        failure.exit as u8
    }
}

/// The exit status of an answer that is a finding, if it is not 0.
fn exit_of_finding(answer: &Answer) -> Option<Exit> {
    match answer {
        Answer::Verdict { exit, .. } => *exit,
        Answer::Fleet(report) => fleet::exit_of_report(report),
        Answer::FleetForecast(forecast) => fleet::exit_of_forecast(forecast),
        Answer::Preview(preview) if preview.failure.is_some() => Some(Exit::Failed),
        Answer::Health { objects, is_installed } if !health::is_all_well(objects, *is_installed) => {
            Some(Exit::Failed)
        }
        Answer::Drift { drifts, exit_code: true } if !drifts.is_empty() => Some(Exit::Failed),
        _ => None,
    }
}

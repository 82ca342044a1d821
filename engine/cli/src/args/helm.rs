//! The spellings that Helm's users know. Each becomes a [`Command`] as soon as it is parsed.

use clap::Subcommand;
use phaseline_plans::operator::TEST;

use super::diff::hide_if_without_effect;
use super::instance::{OPERAND, allow_beside_option};
use super::{Command, Diff, DryRun, Get, NamedInstance, Plan, Values, Wait};
use crate::failure::Failure;

#[derive(Subcommand)]
pub enum Helm {
    /// List the instances of a namespace, as get instances does
    #[command(visible_alias = "ls")]
    List {
        /// List those of every namespace
        #[arg(short = 'A', long)]
        all_namespaces: bool,
        /// Print only the names
        #[arg(short = 'q', long)]
        short: bool,
        /// Helm's flag. Instances in every state are listed anyway.
        #[arg(short, long, hide = true)]
        all: bool,
    },
    /// Show an instance's state and plans, as plan status does
    Status(NamedInstance),
    /// List an instance's revisions, oldest first, as get revisions does
    #[command(alias = "hist")]
    History {
        #[command(flatten)]
        of: NamedInstance,
        /// List only this many of the latest [default: all that are kept]
        #[arg(long, value_name = "COUNT")]
        max: Option<usize>,
    },
    /// Run a chart's tests, as plan trigger --name test does
    Test {
        #[command(flatten)]
        of: NamedInstance,
        #[command(flatten)]
        wait: Wait,
    },
    /// Show what an update, or an upgrade to a package, would change, and change nothing
    #[command(mut_arg(OPERAND, allow_beside_option), mut_args(hide_if_without_effect))]
    Diff(Box<Diff>),
}

/// What is executed, and how its answer is then reported.
pub struct Translated {
    pub command: Command,
    pub adjustment: Option<Adjustment>,
}

impl Helm {
    pub fn translate(self) -> Result<Translated, Failure> {
        let (command, adjustment) = match self {
            Self::List { all_namespaces, short, .. } => {
                (Command::Get(Get::Instances { all_namespaces }), short.then_some(Adjustment::NamesOnly))
            }
            Self::Status(of) => (Command::Plan(Plan::Status(of)), None),
            Self::Test { of, wait } => {
                let values = Values::default();
                let dry = DryRun { dry_run: false };
                let trigger = Plan::Trigger {
                    of,
                    name: TEST.into(),
                    force: false,
                    take_ownership: false,
                    values,
                    wait,
                    dry,
                };
                (Command::Plan(trigger), None)
            }
            Self::History { of, max } => {
                (Command::Get(Get::Revisions(of)), max.map(Adjustment::LatestRevisions))
            }
            Self::Diff(diff) => {
                let adjustment = diff.exit_code.then_some(Adjustment::FailOnChange);
                (diff.into_command()?, adjustment)
            }
        };
        Ok(Translated { command, adjustment })
    }
}

impl Command {
    /// Settles what Helm's spellings have added to a command of our own.
    pub fn translate(mut self) -> Result<Translated, Failure> {
        if let Self::Upgrade { package, change, .. } = &mut self {
            change.of.check_is_no_package()?;
            if let Some(operand) = change.of.spare_operand.take() {
                if package.is_some() {
                    return Err(Failure::refused("upgrade takes one instance and at most one package"));
                }
                *package = Some(operand);
            }
        }
        let ignores_not_found = matches!(self, Self::Uninstall { ignore_not_found: true, .. });
        Ok(Translated { command: self, adjustment: ignores_not_found.then_some(Adjustment::IgnoreNotFound) })
    }
}

/// An option that changes only how an answer is reported.
#[derive(Clone, Copy)]
pub enum Adjustment {
    /// `list --short`.
    NamesOnly,
    /// `history --max`.
    LatestRevisions(usize),
    /// `uninstall --ignore-not-found`.
    IgnoreNotFound,
    /// `diff --exit-code`.
    FailOnChange,
}

//! `diff`, and the dry run that it stands for.

use clap::Args;
use serde::{Deserialize, Serialize};

use super::{Change, Command, Versions};
use crate::failure::Failure;

#[derive(Args)]
pub struct Diff {
    #[command(flatten)]
    change: Change,
    /// A folder, a .tgz, a URL, or a name in a catalog [default: the installed package]
    #[arg(index = 2, value_name = "PACKAGE")]
    second_operand: Option<String>,
    /// The package, in `diff upgrade NAME PACKAGE`.
    #[arg(index = 3, value_name = "PACKAGE", hide = true)]
    third_operand: Option<String>,
    /// Preview an install if there is no such instance
    #[arg(long, visible_alias = "allow-unreleased")]
    install: bool,
    /// In that install, create the namespace if it is missing
    #[arg(long, requires = "install")]
    create_namespace: bool,
    /// Exit with 1 if a plan would run or an object would change
    #[arg(long)]
    pub(super) exit_code: bool,
    /// Make new random values and Pipe outputs, such as passwords, and run deploy (for a chart, upgrade)
    #[arg(long)]
    regenerate: bool,
    /// Allow a lower version, of the instance or of a child
    #[arg(long)]
    allow_downgrade: bool,
    /// Go straight to the version, whatever upgrade edges are declared
    #[arg(long)]
    ignore_edges: bool,
    #[command(flatten)]
    versions: Versions,
}

/// These options are accepted so that `diff` can replace the word `update` or `upgrade` in any line.
pub(super) fn hide_if_without_effect(option: clap::Arg) -> clap::Arg {
    match option.get_id().as_str() {
        "dry_run" | "no_wait" | "now" | "timeout" => option.hide(true),
        _ => option,
    }
}

impl Diff {
    pub(super) fn into_command(self) -> Result<Command, Failure> {
        let Self { mut change, allow_downgrade, ignore_edges, versions, create_namespace, .. } = self;
        change.dry.dry_run = true;

        // The forms are `NAME [PACKAGE]` and `[PACKAGE] --instance NAME`. Either may begin with the word `upgrade`,
        // as for Helm's diff plugin.
        let later_operands = [self.second_operand, self.third_operand].into_iter().flatten();
        let spare_operand = change.of.spare_operand.take();
        let is_named_by_option = spare_operand.is_some();
        let mut operands = spare_operand.into_iter().chain(later_operands).peekable();
        let mut says_upgrade = false;
        if is_named_by_option {
            says_upgrade = operands.next_if_eq("upgrade").is_some();
        } else if change.of.instance == "upgrade"
            && let Some(name) = operands.next()
        {
            says_upgrade = true;
            change.of.instance = name;
        }
        let package = operands.next();
        if operands.next().is_some() {
            return Err(Failure::refused("diff takes one instance and at most one package"));
        }
        change.of.check_is_no_package()?;

        let is_upgrade =
            says_upgrade || package.is_some() || allow_downgrade || ignore_edges || versions.are_given();
        if is_upgrade && self.regenerate {
            return Err(Failure::refused("--regenerate cannot go with a package or a change of version"));
        }
        Ok(match package {
            Some(package) if self.install => Command::PreviewUpgradeOrInstall(UpgradeOrInstall {
                package,
                change,
                allow_downgrade,
                ignore_edges,
                versions,
                create_namespace,
            }),
            None if self.install => return Err(Failure::refused("--install needs a package")),
            _ if is_upgrade => Command::Upgrade { package, change, allow_downgrade, ignore_edges, versions },
            _ => Command::Update { change, regenerate: self.regenerate },
        })
    }
}

/// `diff --install`. Only the process that holds the state knows which of the two it is.
#[derive(Clone, Serialize, Deserialize)]
pub struct UpgradeOrInstall {
    pub package: String,
    pub change: Change,
    allow_downgrade: bool,
    ignore_edges: bool,
    pub versions: Versions,
    create_namespace: bool,
}

impl UpgradeOrInstall {
    pub fn command(&self, is_installed: bool) -> Command {
        let Self { package, change, allow_downgrade, ignore_edges, versions, create_namespace } =
            self.clone();
        if is_installed {
            return Command::Upgrade {
                package: Some(package),
                change,
                allow_downgrade,
                ignore_edges,
                versions,
            };
        }
        Command::Install {
            package,
            instance: Some(change.of.instance),
            starting_version: None,
            create_namespace,
            adopt: false,
            regenerate: false,
            take_ownership: change.take_ownership,
            values: change.values,
            versions,
            policies: change.policies,
            wait: change.wait,
            dry: change.dry,
        }
    }
}

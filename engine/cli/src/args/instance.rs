//! How a command names its instance: as `NAME`, or as `--instance NAME`.

use clap::builder::Resettable;
use clap::{Arg, ArgMatches, Args, FromArgMatches};
use serde::{Deserialize, Serialize};

use crate::failure::Failure;

/// The id of the argument `NAME`.
pub(super) const OPERAND: &str = "instance_operand";
const OPTION: &str = "instance";

/// The instance that a command is about.
#[derive(Clone, Serialize, Deserialize)]
pub struct NamedInstance {
    pub instance: String,
    /// The first operand, if `--instance` names the instance. That operand is then a package, and not `NAME`.
    #[serde(skip)]
    pub(super) spare_operand: Option<String>,
}

impl NamedInstance {
    /// Catches `upgrade ./package`, where the instance is missing and the package has taken its place.
    pub(super) fn check_is_no_package(&self) -> Result<(), Failure> {
        if self.instance.contains('/') || self.instance.ends_with(".tgz") {
            return Err(Failure::refused("a package stands where the instance's name belongs")
                .help("give NAME before PACKAGE, or give --instance NAME"));
        }
        Ok(())
    }
}

/// Lets a command that takes a package have an operand beside `--instance`.
pub(super) fn allow_beside_option(operand: Arg) -> Arg {
    operand.conflicts_with(Resettable::Reset)
}

impl Args for NamedInstance {
    fn augment_args(command: clap::Command) -> clap::Command {
        let operand = Arg::new(OPERAND)
            .value_name("NAME")
            .index(1)
            .help("The instance")
            .required_unless_present(OPTION)
            .conflicts_with(OPTION);
        let option = Arg::new(OPTION).long(OPTION).value_name("NAME").help("The instance, in place of NAME");
        command.arg(operand).arg(option)
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for NamedInstance {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let operand = matches.get_one::<String>(OPERAND).cloned();
        Ok(match matches.get_one::<String>(OPTION) {
            Some(instance) => Self { instance: instance.clone(), spare_operand: operand },
            None => Self { instance: operand.unwrap_or_default(), spare_operand: None },
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

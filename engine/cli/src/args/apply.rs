//! The options of `apply`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::Args;
use phaseline::fleet::Fleet;
use serde::{Deserialize, Serialize};

use super::{DryRun, Removal, WaitLimit};

#[derive(Args, Clone, Serialize, Deserialize)]
pub struct Apply {
    /// The fleet file; the paths in it begin at its folder
    #[arg(short = 'f', long, value_name = "FILE", alias = "filename")]
    pub file: PathBuf,
    /// One of the file's environments
    #[arg(short = 'e', long = "env", value_name = "NAME", alias = "environment")]
    pub environment: Option<String>,
    /// Afterwards, uninstall the fleet's instances that the file no longer lists, and remove what the others have left over
    #[arg(long)]
    pub prune: bool,
    /// Prune even if that uninstalls every instance of the fleet
    #[arg(long, requires = "prune")]
    pub prune_all: bool,
    #[command(flatten)]
    pub removal: Removal,
    /// Allow a lower version, for every instance
    #[arg(long)]
    pub allow_downgrade: bool,
    /// Start at once, even outside the instances' windows
    #[arg(long)]
    pub now: bool,
    /// How many instances may be changing at once [default: the file's maxParallel, or 8]
    #[arg(long, value_name = "COUNT")]
    pub max_parallel: Option<NonZeroUsize>,
    #[command(flatten)]
    pub wait_limit: WaitLimit,
    #[command(flatten)]
    pub dry: DryRun,
    /// Exit with 1 if anything would change
    #[arg(long, requires = "dry_run")]
    pub exit_code: bool,
    /// Write the dry run in Markdown, as a comment for a pull request
    #[arg(long, requires = "dry_run")]
    pub markdown: bool,
    /// What the file says, once it has been read.
    #[arg(skip)]
    pub fleet: Option<Fleet>,
}

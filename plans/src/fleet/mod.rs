//! A fleet: the instances that one file declares, as they are in one environment.
//!
//! | module | job |
//! |---|---|
//! | `file` | Reads the file as a whole: its heading, its entries and its environments |
//! | `entry` | Reads the keys of one entry, and what an environment puts over them |
//! | `reader` | Reads single values, and collects the faults |
//! | `order` | Finds cycles among the `needs` |

mod entry;
mod file;
mod order;
mod reader;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use self::file::{Setting, context_of, read};
use crate::declared::DeclaredValues;
use crate::names::InstanceId;
use crate::sealed::SecretKey;
use crate::unattended::DriftPolicy;
use crate::version::{OnFailure, StepSize};

pub const MAX_ENTRIES: usize = 10_000;
pub const DEFAULT_MAX_PARALLEL: usize = 8;

#[derive(Clone, Serialize, Deserialize)]
pub struct Fleet {
    pub name: String,
    /// How messages name its file.
    pub file: String,
    /// The namespace of the entries that have none, unless the file names one.
    pub default_namespace: String,
    pub environment: Option<String>,
    pub max_parallel: usize,
    /// In the order of the file. Their `needs` form no cycle.
    pub entries: Vec<Entry>,
}

/// What one instance is to be.
#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    pub id: InstanceId,
    pub line: usize,
    /// Its namespace is the fleet's [default](Fleet::default_namespace).
    pub is_in_default_namespace: bool,
    /// A path, a URL or a name, as the file has it.
    pub package: String,
    /// The places of those entries that must have converged before this one starts.
    pub needs: Vec<usize>,
    pub values: DeclaredValues,
    pub values_from: BTreeMap<String, SecretKey>,
    pub policies: Policies,
    pub allowances: Allowances,
}

/// An empty text is no constraint.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Policies {
    pub catalogs: Vec<String>,
    pub version: String,
    pub app_version: String,
    pub channel: String,
    pub auto_upgrade: Option<StepSize>,
    pub on_failure: OnFailure,
    /// By plan.
    pub schedules: BTreeMap<String, String>,
    pub windows: Vec<String>,
    pub time_zone: String,
    pub drift: DriftPolicy,
}

/// What applying the entry may do, beyond an ordinary install or change.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Allowances {
    pub adopt: bool,
    pub allow_downgrade: bool,
    pub take_ownership: bool,
}

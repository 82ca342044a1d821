//! The few fields of the stored records that the model reads. It reads nothing that the engine has
//! concluded about what is owed or allowed.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

pub fn read<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> T {
    serde_json::from_slice(bytes).unwrap()
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct InstanceRow<'a> {
    pub uid: &'a str,
    pub revision: RevisionRow<'a>,
    pub converged_revision: Option<usize>,
    /// Only whether there are any matters.
    pub obligations: Vec<IgnoredAny>,
    pub receipts: Vec<ReceiptRow<'a>>,
    #[serde(default)]
    pub leaving: bool,
}

#[derive(Deserialize)]
pub struct RevisionRow<'a> {
    pub number: usize,
    pub spec: SpecRow<'a>,
    pub by: Option<&'a str>,
}

#[derive(Deserialize)]
pub struct SpecRow<'a> {
    pub tree: TreeRow<'a>,
    #[serde(borrow)]
    pub values: BTreeMap<&'a str, &'a str>,
}

#[derive(Deserialize)]
pub struct TreeRow<'a> {
    pub digest: &'a str,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ReceiptRow<'a> {
    pub number: u64,
    pub key: Option<&'a str>,
    /// The run and round of the parent that asked.
    pub parent_run: Option<(u64, u32)>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunRow {
    pub id: u64,
    pub round: u32,
    pub state: RunState,
    pub started_at: u64,
    pub work: Work,
    pub revision: usize,
    #[serde(default)]
    pub overrides: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RunState {
    Pending,
    Active,
    Stopping(IgnoredAny),
    Finished { ending: Ending },
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Ending {
    Complete,
    Failed(IgnoredAny),
    Cancelled,
    Superseded,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Work {
    Plan(String),
    Adopt,
    MoveChildren,
    Prune,
    Uninstall,
}

/// A pending task has no record.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum TaskState {
    Running {},
    Retrying {},
    Stopping {},
    Complete,
    Failed {},
    Cancelled,
}

#[derive(Deserialize)]
pub struct HistoryRow<'a> {
    pub id: u64,
    pub status: &'a str,
}

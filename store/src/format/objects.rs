//! The `object` and `pipe` records.

use phaseline_plans::instance::{PipeRecord, Recorded, Writer};
use phaseline_plans::names::{ObjectKey, ObjectRef};
use serde::{Deserialize, Serialize};

use super::{SettingsRow, is_default};

/// API version, kind, namespace and name.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct RefRow(String, String, Option<String>, String);

impl RefRow {
    pub fn of(object: &ObjectRef) -> Self {
        Self(object.api_version.clone(), object.kind.clone(), object.namespace.clone(), object.name.clone())
    }

    pub fn decode(&self) -> ObjectRef {
        ObjectRef::new(&self.0, &self.1, self.2.as_deref(), &self.3)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectRow {
    object: RefRow,
    task: String,
    /// The revision, the run, and the hash of the manifest.
    #[serde(default, skip_serializing_if = "is_default")]
    writer: Option<(u64, u64, String)>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) predates_uid: bool,
    sequence: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    leftover: bool,
    /// A run, and the kinds and names of what the workload reads.
    #[serde(default, skip_serializing_if = "is_default")]
    consumes: Option<(u64, Vec<(String, String)>)>,
    #[serde(default, skip_serializing_if = "is_default")]
    claims: Vec<String>,
}

impl ObjectRow {
    pub fn of(entry: &Recorded) -> Self {
        let Recorded { object, task, writer, predates_uid, sequence, leftover, consumes, claims } =
            entry.clone();
        let consumes =
            consumes.map(|(run, keys)| (run, keys.into_iter().map(|key| (key.kind, key.name)).collect()));
        let writer = writer.map(|writer| (writer.revision, writer.run, writer.hash));
        Self { object: RefRow::of(&object), task, writer, predates_uid, sequence, leftover, consumes, claims }
    }

    pub fn decode(self) -> Recorded {
        let Self { object, task, writer, predates_uid, sequence, leftover, consumes, claims } = self;
        let key = |(kind, name): &(String, String)| ObjectKey::new("v1", kind, name);
        let consumes = consumes.map(|(run, names)| (run, names.iter().map(key).collect()));
        let writer = writer.map(|(revision, run, hash)| Writer { revision, run, hash });
        Recorded { object: object.decode(), task, writer, predates_uid, sequence, leftover, consumes, claims }
    }
}

#[derive(Serialize, Deserialize)]
pub struct PipeRow {
    /// The kind and name of the output.
    pub(super) output: (String, String),
    pub(super) run: Option<u64>,
    pub(super) seed: String,
    pub(super) settings: SettingsRow,
    pub(super) whole: bool,
}

impl PipeRow {
    pub fn of(output: &ObjectKey, record: &PipeRecord) -> Self {
        Self {
            output: (output.kind.clone(), output.name.clone()),
            run: record.run,
            seed: record.seed.clone(),
            settings: SettingsRow::of(&record.settings),
            whole: record.is_whole,
        }
    }

    pub fn decode(self) -> (ObjectKey, PipeRecord) {
        let (kind, name) = self.output;
        let record = PipeRecord {
            run: self.run,
            seed: self.seed,
            settings: self.settings.decode(),
            is_whole: self.whole,
        };
        (ObjectKey::new("v1", &kind, &name), record)
    }
}

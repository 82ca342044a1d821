//! The `object` and `pipe` records.

use std::sync::Arc;

use phaseline_plans::instance::{PipeRecord, Recorded, Writer};
use phaseline_plans::names::{ObjectKey, ObjectRef};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::variables::BasisRow;
use super::{SettingsRow, is_default};

/// API version, kind, namespace and name, and whether that namespace is another than the instance's.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct RefRow(
    String,
    String,
    Option<String>,
    String,
    #[serde(default, skip_serializing_if = "is_default")] bool,
);

impl RefRow {
    pub fn of(object: &ObjectRef) -> Self {
        Self(
            object.api_version.clone(),
            object.kind.clone(),
            object.namespace.clone(),
            object.name.clone(),
            object.is_elsewhere.0,
        )
    }

    pub fn decode(&self) -> ObjectRef {
        let mut object = ObjectRef::new(&self.0, &self.1, self.2.as_deref(), &self.3);
        object.is_elsewhere.0 = self.4;
        object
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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    basis: Option<BasisRow>,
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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    successor: Option<Arc<Value>>,
}

impl ObjectRow {
    pub fn of(entry: &Recorded) -> Self {
        let Recorded { object, task, writer, predates_uid, sequence, leftover, consumes, claims, successor } =
            entry.clone();
        let consumes =
            consumes.map(|(run, keys)| (run, keys.into_iter().map(|key| (key.kind, key.name)).collect()));
        let basis = writer.as_ref().and_then(|writer| writer.basis.as_deref()).map(BasisRow::of);
        let writer = writer.map(|writer| (writer.revision, writer.run, writer.hash));
        Self {
            object: RefRow::of(&object),
            task,
            writer,
            basis,
            predates_uid,
            sequence,
            leftover,
            consumes,
            claims,
            successor,
        }
    }

    pub fn decode(self) -> Recorded {
        let Self {
            object,
            task,
            writer,
            basis,
            predates_uid,
            sequence,
            leftover,
            consumes,
            claims,
            successor,
        } = self;
        let object = object.decode();
        let key = |(kind, name): &(String, String)| object.key().neighbour("v1", kind, name);
        let consumes = consumes.map(|(run, names)| (run, names.iter().map(key).collect()));
        let writer = writer.map(|(revision, run, hash)| Writer {
            revision,
            run,
            hash,
            basis: basis.map(BasisRow::decode),
        });
        Recorded { object, task, writer, predates_uid, sequence, leftover, consumes, claims, successor }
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

//! The `object` and `pipe` records.

use phaseline_plans::instance::{PipeRecord, Recorded};
use phaseline_plans::names::{ObjectKey, ObjectRef};
use phaseline_plans::params::Values;
use phaseline_plans::spec::Settings;
use serde::{Deserialize, Serialize};

use super::is_default;

/// API version, kind, namespace and name.
#[derive(Serialize, Deserialize)]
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
pub struct ObjectRow {
    object: RefRow,
    task: String,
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
        let Recorded { object, task, sequence, leftover, consumes, claims } = entry.clone();
        let consumes =
            consumes.map(|(run, keys)| (run, keys.into_iter().map(|key| (key.kind, key.name)).collect()));
        Self { object: RefRow::of(&object), task, sequence, leftover, consumes, claims }
    }

    pub fn decode(self) -> Recorded {
        let Self { object, task, sequence, leftover, consumes, claims } = self;
        let key = |(kind, name): &(String, String)| ObjectKey::new("v1", kind, name);
        let consumes = consumes.map(|(run, names)| (run, names.iter().map(key).collect()));
        Recorded { object: object.decode(), task, sequence, leftover, consumes, claims }
    }
}

#[derive(Serialize, Deserialize)]
pub struct PipeRow {
    run: u64,
    set: Values,
    effective: Values,
}

impl PipeRow {
    pub fn of(record: &PipeRecord) -> Self {
        Self {
            run: record.run,
            set: record.settings.set.clone(),
            effective: record.settings.effective.clone(),
        }
    }

    pub fn decode(self) -> PipeRecord {
        PipeRecord { run: self.run, settings: Settings { set: self.set, effective: self.effective } }
    }
}

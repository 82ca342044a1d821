//! The `revision` and `inputs` records. The desired revision has the same form, inside the `instance` record.

use std::sync::Arc;

use phaseline_plans::chart::{Kinds, Release};
use phaseline_plans::instance::{Cause, Revision, RevisionState, RunInputs};
use phaseline_plans::params::Values;
use phaseline_plans::template::Lookup;
use phaseline_plans::time::Time;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Operators, SpecRow, is_default};
use crate::store::StoreError;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RevisionRow {
    pub number: u64,
    pub(super) spec: SpecRow,
    pub cause: Cause,
    #[serde(default, skip_serializing_if = "is_default")]
    pub by: Option<String>,
    pub created_at: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub changed: Vec<String>,
    /// Only an earlier revision has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub summary: Option<SummaryRow>,
}

/// What a list of revisions shows of one, so that it need compile no package.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SummaryRow {
    pub state: RevisionState,
    pub operator_version: String,
    pub app_version: Option<String>,
    pub digest: String,
}

impl RevisionRow {
    pub(super) fn desired(revision: &Revision) -> Self {
        Self {
            number: revision.number,
            spec: SpecRow::of(&revision.spec),
            cause: revision.cause,
            by: revision.by.clone(),
            created_at: revision.created_at.0,
            changed: revision.changed.clone(),
            summary: None,
        }
    }

    pub fn earlier(revision: &Revision, state: RevisionState) -> Self {
        let listing = &revision.spec.operator().listing;
        let summary = SummaryRow {
            state,
            operator_version: listing.version.to_string(),
            app_version: listing.app_version.as_ref().map(ToString::to_string),
            digest: revision.spec.tree.digest(),
        };
        Self { summary: Some(summary), ..Self::desired(revision) }
    }

    /// The digests of its packages.
    pub fn digests(&self) -> Vec<&str> {
        self.spec.tree.digests()
    }

    pub(crate) fn decode(self, operators: &Operators) -> Result<Revision, StoreError> {
        Ok(Revision {
            number: self.number,
            spec: self.spec.decode(operators)?,
            cause: self.cause,
            by: self.by,
            created_at: Time(self.created_at),
            changed: self.changed,
        })
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct InputsRow {
    run: u64,
    revision: u64,
    started_at: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    overrides: Values,
    #[serde(default, skip_serializing_if = "is_default")]
    was_cut_short: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    release: Option<ReleaseRow>,
}

/// What a chart's run has read from the cluster.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ReleaseRow {
    revision: u64,
    is_install: bool,
    time: u64,
    kubernetes_version: String,
    kinds: Kinds,
    /// The API version, kind, namespace and name of each `lookup`, and its answer.
    lookups: Vec<([String; 4], Value)>,
    #[serde(default)]
    has_no_delete_hooks: bool,
}

impl ReleaseRow {
    fn of(release: &Release) -> Self {
        let row = |(Lookup { api_version, kind, namespace, name }, answer)| {
            ([api_version, kind, namespace, name], answer)
        };
        Self {
            revision: release.revision,
            is_install: release.is_install,
            time: release.time.0,
            kubernetes_version: release.kubernetes_version.clone(),
            kinds: release.kinds.clone(),
            lookups: release.answers.clone().into_iter().map(row).collect(),
            has_no_delete_hooks: release.has_no_delete_hooks,
        }
    }

    fn decode(self) -> Arc<Release> {
        let entry = |([api_version, kind, namespace, name], answer): ([String; 4], Value)| {
            (Lookup { api_version, kind, namespace, name }, answer)
        };
        Arc::new(Release {
            revision: self.revision,
            is_install: self.is_install,
            time: Time(self.time),
            kubernetes_version: self.kubernetes_version,
            kinds: self.kinds,
            answers: self.lookups.into_iter().map(entry).collect(),
            has_no_delete_hooks: self.has_no_delete_hooks,
            ..Release::default()
        })
    }
}

impl InputsRow {
    pub fn of(run: u64, inputs: &RunInputs) -> Self {
        Self {
            run,
            revision: inputs.revision,
            started_at: inputs.started_at.0,
            overrides: inputs.overrides.clone(),
            was_cut_short: inputs.was_cut_short,
            release: inputs.release.as_deref().map(ReleaseRow::of),
        }
    }

    pub fn decode(self) -> (u64, RunInputs) {
        (
            self.run,
            RunInputs {
                revision: self.revision,
                started_at: Time(self.started_at),
                overrides: self.overrides,
                was_cut_short: self.was_cut_short,
                release: self.release.map(ReleaseRow::decode),
            },
        )
    }
}

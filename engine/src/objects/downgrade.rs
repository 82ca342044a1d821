//! Keeps a chart from applying its `crds/` over those of a later version of itself, as it would after a rollback,
//! or over those that somebody else keeps up to date.
//! The server would drop, from everybody's custom resources, the fields that the older schema lacks.

use phaseline_plans::names::{ObjectKey, items};
use phaseline_plans::version::Version;
use serde_json::Value;

use super::{Owner, kinds, marks};
use crate::base::json::{annotate, annotation};

/// `NAME VERSION` of the chart that last changed the CRD. It is outside the hash, so a new version alone causes no write.
pub const ANNOTATION: &str = "phaseline.dev/from-chart";

/// Gives the manifest the annotation of the owner's chart.
pub(super) fn note_chart(manifest: &mut Value, owner: &Owner) {
    if let Some(spec) = &owner.spec {
        annotate(
            manifest,
            ANNOTATION,
            format!("{} {}", owner.operator, spec.operator().listing.version.as_str()),
        );
    }
}

/// The later version of the owner's chart from which the live CRD has come, if the manifest would change its schemas.
pub(super) fn later_version<'a>(manifest: &Value, live: &'a Value, owner: &Owner) -> Option<&'a str> {
    let (chart, version) = annotation(live, ANNOTATION)?.split_once(' ')?;
    let own_version = owner.spec.as_ref()?.operator().listing.version.semver()?;
    let is_later = chart == owner.operator && Version::new(version).semver()? > own_version;
    (is_later && manifest["spec"]["versions"] != live["spec"]["versions"]).then_some(version)
}

/// Whether the CRD was there before the owner shared it, and somebody else has given it other schemas since.
/// That write has taken the field away from the owner's manager.
pub fn is_kept_up_by_others(live: &Value, owner: &Owner) -> bool {
    let has_the_schemas = |entry: &&Value| !entry["fieldsV1"]["f:spec"]["f:versions"].is_null();
    let managers: Vec<_> = items(live, "/metadata/managedFields").iter().filter(has_the_schemas).collect();
    kinds::is_definition(&ObjectKey::of(live))
        && annotation(live, marks::PREEXISTING).is_some()
        && !managers.is_empty()
        && managers.iter().all(|entry| entry["manager"] != owner.field_manager(false))
}

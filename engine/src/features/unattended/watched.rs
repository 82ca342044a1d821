//! One object that is watched for drift.

use std::sync::Arc;

use phaseline_plans::instance::{Drifted, Instance, Recorded};
use phaseline_plans::names::ObjectRef;
use phaseline_plans::package::digest;
use serde_json::json;
use tokio::time::Instant;

use super::repair_backoff::RepairBackoff;
use crate::base::cluster::Scope;
use crate::base::error::Error;
use crate::kinds::{Comparison, Repairability, Toolbox};
use crate::objects::{Feed, Topic, is_watched};

pub(super) struct Watched {
    pub object: ObjectRef,
    /// That of the account whose watch the feed is.
    pub toolbox: Arc<Toolbox>,
    pub feed: Feed,
    has_its_own_watch: bool,
    /// A digest of all that the last comparison rested on.
    pub compared: Option<String>,
    /// When it is to be compared although nothing is seen to change.
    pub poll_at: Option<Instant>,
    pub found: Option<Found>,
    pub backoff: RepairBackoff,
}

pub(super) struct Found {
    pub drift: Drifted,
    /// Who has edited it, or why nothing can be told.
    pub detail: Option<String>,
    /// Why it can never be repaired as it is.
    pub objection: Option<String>,
}

impl Watched {
    /// It is `None` without a cluster.
    pub fn new(object: &ObjectRef, toolbox: &Arc<Toolbox>) -> Option<Self> {
        Some(Self {
            object: object.clone(),
            toolbox: toolbox.clone(),
            feed: toolbox.watches.as_ref()?.follow(Scope::of(object), Topic::Name(object.name.clone())),
            has_its_own_watch: false,
            compared: None,
            poll_at: None,
            found: None,
            backoff: RepairBackoff::default(),
        })
    }

    /// A digest of what a comparison would rest on, and whether the watch shows the object.
    pub fn fingerprint(&mut self, member: &Instance, entry: &Recorded) -> (String, bool) {
        let shown = self.feed.objects().pop();
        let seen = shown.clone().or_else(|| self.feed.last_deleted()).unwrap_or_default();
        let metadata = &seen["metadata"];
        // The version tells an edit that has been undone from none. A generation does not rise with the status.
        let version = metadata.get("generation").unwrap_or(&metadata["resourceVersion"]);
        let fields =
            seen.as_object().into_iter().flatten().filter(|(key, _)| *key != "status" && *key != "metadata");
        let mut content: Vec<_> = fields.map(|(_, value)| value).collect();
        content.extend(["uid", "labels", "annotations", "deletionTimestamp"].map(|key| &metadata[key]));
        let applied = entry.writer.as_ref().map(|writer| &writer.hash);
        let fingerprint = json!([shown.is_some(), version, content, applied, member.head.state()]);
        (digest([fingerprint.to_string()]), shown.is_some())
    }

    pub async fn compare(
        &mut self,
        comparison: &Comparison<'_>,
        entry: &Recorded,
    ) -> Result<Option<Found>, Error> {
        let compared = comparison.object(entry).await?;
        // A chart may give the label by which we watch a value of its own.
        if let Some(watches) = &self.toolbox.watches
            && !self.has_its_own_watch
            && compared.live.as_ref().is_some_and(|live| !is_watched(live))
        {
            self.feed = watches.follow_unlabelled(&entry.object);
            self.has_its_own_watch = true;
        }
        let Some(divergence) = compared.divergence else { return Ok(None) };
        let objection = match comparison.repairability(entry, compared.live.as_ref(), &divergence).await {
            Ok(Repairability::Repairable(_)) => None,
            Ok(Repairability::LeftAlone(why)) => Some(why),
            Err(error) if error.is_transient() => return Err(error.into()),
            Err(error) => Some(error.message),
        };
        let editors = (!divergence.editors.others.is_empty()).then(|| divergence.describe());
        Ok(Some(Found { drift: divergence.drift, detail: divergence.reason.or(editors), objection }))
    }
}

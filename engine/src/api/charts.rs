//! Queries about the instance of a chart.

use phaseline_plans::chart::{settings, values};
use phaseline_plans::chart_wants::ChartInputs;
use phaseline_plans::names::InstanceId;
use phaseline_plans::sealed::{self, SecretTexts};
use phaseline_plans::secrets::{HIDDEN, Secrets};
use phaseline_plans::spec::Spec;
use serde_json::Value;

use super::engine::Engine;
use crate::base::error::{Error, Refusal, RefusalKind};
use crate::base::sync::heavy;
use crate::objects::secret_values;

impl Engine {
    /// The values that a chart's instance has been given, in a revision or with `None` in the latest. With
    /// `defaults`, the chart's own are filled in. A value that comes from a Secret is not shown.
    ///
    /// # Errors
    ///
    /// It is refused if the package is no chart, or as [`NoRevision`](RefusalKind::NoRevision) if that
    /// revision is not kept.
    pub async fn values(
        &self,
        id: &InstanceId,
        revision: Option<u64>,
        defaults: bool,
    ) -> Result<Value, Error> {
        let instance = self.scheduler.existing(id).await?;
        let spec =
            self.scheduler.revision(&instance, revision.unwrap_or(instance.head.revision.number)).await?;
        let no_chart = || {
            Refusal::new(RefusalKind::Other, format!("{} is no chart, and has parameters instead", id.name))
        };
        let chart = spec.operator().chart.as_ref().ok_or_else(no_chart)?;
        let mut given = settings::decode(&sealed::all_shown(spec.values.clone()));
        if defaults {
            given = heavy(|| chart.complete_values(&given)).map_err(Refusal::unreadable)?;
        }
        Ok(values::for_reading(&given.into()))
    }

    /// What a chart's `NOTES.txt` says for the latest revision. It may hold a password. It is empty if
    /// there is no such file, or if no run has rendered that revision yet.
    pub async fn notes(&self, id: &InstanceId) -> Result<String, Error> {
        let instance = self.scheduler.existing(id).await?;
        let spec = instance.head.spec();
        let chart = spec.operator().chart.as_ref().filter(|chart| chart.has_notes());
        let release =
            instance.latest_release().filter(|(revision, _)| *revision == instance.head.revision.number);
        let (Some(chart), Some((_, release))) = (chart, release) else { return Ok(String::new()) };
        // The texts of this copy are not those that the instance's runs share.
        let spec = &Spec { secret_texts: SecretTexts::default(), ..Spec::clone(spec) };
        if let Some(cluster) = self.scheduler.cluster_of(&instance) {
            secret_values::unseal(&*cluster, &id.namespace, spec).await?;
        } else {
            // The texts would be hidden anyway.
            for seal in spec.seals() {
                spec.secret_texts.insert(seal, HIDDEN.into());
            }
        }
        let rendering = heavy(|| ChartInputs { chart, id, spec, release: Some(release) }.rendering());
        let rendering =
            rendering.map_err(|problems| Refusal::invalid("the chart does not render", problems))?;
        // Notes end up in the log of a CI job.
        Ok(Secrets::default().and([&spec.secret_texts]).hide_in(rendering.notes.clone()))
    }
}

//! Turns the values that a request declares, and those that it takes from Secrets, into ordinary ones.

use std::sync::Arc;

use phaseline_plans::instance::Instance;
use phaseline_plans::names::InstanceId;
use phaseline_plans::operator::Operator;
use phaseline_plans::params::Values;
use phaseline_plans::sealed::{self, Seal, SecretTexts};
use phaseline_plans::spec::Spec;

use crate::base::cluster::{Cluster, ClusterError};
use crate::base::error::{Error, Refusal, RefusalKind};
use crate::base::request::RequestOptions;
use crate::objects::secret_values;
use crate::scheduler::Scheduler;

/// The values of a request that come from Secrets, as those are now.
#[derive(Default)]
pub(super) struct FromSecrets {
    seals: Values,
    pub texts: SecretTexts,
    /// The seals were made for an instance that did not exist, and do not fit one that does.
    pub has_a_new_key: bool,
}

impl FromSecrets {
    pub async fn read(
        scheduler: &Scheduler,
        cluster: Option<&dyn Cluster>,
        id: &InstanceId,
        before: Option<&Instance>,
        options: &RequestOptions,
    ) -> Result<Self, Error> {
        let mut read = Self { has_a_new_key: before.is_none(), ..Self::default() };
        let cluster = cluster.ok_or_else(|| {
            Refusal::new(RefusalKind::NoSecret, "the engine has no cluster to read Secrets from")
        })?;
        let hash_key = hash_key(scheduler, id, before);
        for (name, source) in &options.values_from {
            source.check().map_err(|why| Refusal::new(RefusalKind::InvalidValues, why))?;
            let text = match secret_values::read(cluster, &id.namespace, source).await {
                Err(error) if options.is_provisional && !error.is_transient() => None,
                text => {
                    Some(text.map_err(|error| unreadable(error.about(format_args!("the value {name}"))))?)
                }
            };
            let seal = Seal::new(source.clone(), &hash_key, text.as_deref().unwrap_or(""));
            read.seals.insert(name.clone(), seal.to_string());
            if let Some(text) = text {
                read.texts.insert(seal, text);
            }
        }
        Ok(read)
    }

    /// All that the request gives to this package.
    pub fn with_the_rest(&self, options: &RequestOptions, operator: &Operator) -> Values {
        let mut values = options.declared.for_package(operator);
        values.extend(options.values.clone());
        values.extend(self.seals.clone());
        values
    }
}

/// An instance keeps one key, so that the same text always has the same seal.
fn hash_key(scheduler: &Scheduler, id: &InstanceId, before: Option<&Instance>) -> String {
    let Some(spec) = before.map(|instance| instance.head.destination()) else {
        return sealed::new_hash_key(&scheduler.settings.clock.entropy(id).secret);
    };
    spec.seals().pop_first().map_or_else(|| sealed::new_hash_key(&spec.seed.secret), |seal| seal.hash_key)
}

/// Whether a later revision takes one of the earlier one's values from the same Secret, after its text has changed.
pub(super) fn is_resealed(earlier: &Spec, later: &Spec) -> bool {
    // The two are nearly always one revision, and finding its seals means reading all its values.
    if std::ptr::eq(earlier, later) {
        return false;
    }
    let renewed = later.seals();
    let is_renewed =
        |seal: &Seal| !renewed.contains(seal) && renewed.iter().any(|it| it.source == seal.source);
    earlier.seals().iter().any(is_renewed)
}

/// An outage is no fault of the request.
pub(super) fn unreadable(error: ClusterError) -> Error {
    if error.is_transient() {
        error.into()
    } else {
        Refusal::new(RefusalKind::NoSecret, error.message).into()
    }
}

/// An earlier revision, with what its Secrets hold now. What they held then is stored nowhere.
pub(super) async fn with_present_secrets(
    cluster: Option<&dyn Cluster>,
    namespace: &str,
    spec: Arc<Spec>,
) -> Result<Arc<Spec>, Error> {
    let seals = spec.seals();
    if seals.is_empty() {
        return Ok(spec);
    }
    let Some(cluster) = cluster else { return Ok(spec) };
    let mut spec = Arc::unwrap_or_clone(spec);
    for seal in seals {
        let text = secret_values::read(cluster, namespace, &seal.source).await.map_err(unreadable)?;
        let renewed = seal.renewed(&text);
        for value in spec.values.values_mut() {
            *value = value.replace(&seal.to_string(), &renewed.to_string());
        }
        spec.secret_texts.insert(renewed, text);
    }
    Ok(Arc::new(spec))
}

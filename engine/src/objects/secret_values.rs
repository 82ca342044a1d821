//! Reads the values that come from Secrets, and gathers what must be kept out of all that is shown.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use phaseline_plans::instance::{Instance, Work};
use phaseline_plans::names::ObjectRef;
use phaseline_plans::sealed::{Seal, SecretKey};
use phaseline_plans::secrets::Secrets;
use phaseline_plans::spec::Spec;

use crate::base::cluster::{Cluster, ClusterError, ClusterErrorKind};

/// A Secret or a key that is missing is an error that [may clear](ClusterErrorKind::MayClear).
pub async fn read(
    cluster: &dyn Cluster,
    namespace: &str,
    source: &SecretKey,
) -> Result<String, ClusterError> {
    let SecretKey { secret: name, key } = source;
    let missing = |what: String| ClusterError::new(ClusterErrorKind::MayClear, what);
    let secret = cluster.get(&ObjectRef::new("v1", "Secret", Some(namespace), name)).await?;
    let secret =
        secret.ok_or_else(|| missing(format!("there is no Secret {name} in namespace {namespace}")))?;
    // A Secret that only a dry run has made is as its manifest had it.
    if let Some(text) = secret["stringData"][key].as_str() {
        return Ok(text.to_owned());
    }
    let encoded =
        secret["data"][key].as_str().ok_or_else(|| missing(format!("Secret {name} has no key {key}")))?;
    let text = BASE64_STANDARD.decode(encoded).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    text.ok_or_else(|| ClusterError::fatal(format!("{source} is not UTF-8 text")))
}

/// Reads what the spec needs in order to be rendered. It gives a seal whose Secret has changed since, if there is one.
pub async fn unseal(
    cluster: &dyn Cluster,
    namespace: &str,
    spec: &Spec,
) -> Result<Option<Seal>, ClusterError> {
    let seals = spec.seals();
    for seal in &seals {
        // A Secret that had changed when it was last read may have been put back.
        if spec.secret_texts.text_of(seal).is_none_or(|text| seal.renewed(&text) != *seal) {
            spec.secret_texts.insert(seal.clone(), read(cluster, namespace, &seal.source).await?);
        }
    }
    Ok(spec.secret_texts.changed(&seals).cloned())
}

/// Why a revision cannot be applied, once a seal of it no longer fits its Secret.
pub fn describe_change(seal: &Seal) -> String {
    format!("{} has changed since this revision was made; apply the fleet or the Instance again", seal.source)
}

/// Whether the work renders templates, and so must read the values that come from Secrets first. Any other
/// work can be done even if such a Secret has gone.
pub fn are_needed_for(work: &Work, instance: &Instance) -> bool {
    match work {
        Work::Plan(_) | Work::Adopt | Work::MoveChildren | Work::Undo(_) => {
            !instance.is_cleanup_without_hooks(work)
        }
        // It renders a package's tasks to find what they no longer want. A chart's runs have noted that.
        Work::Prune => instance.head.spec().operator().chart.is_none(),
        _ => false,
    }
}

/// Reads an instance's values from their Secrets, so that [`to_hide`] knows them. A Secret that cannot be read
/// is passed over.
pub async fn read_in_order_to_hide(cluster: &dyn Cluster, instance: &Instance) {
    _ = unseal(cluster, &instance.head.id.namespace, instance.head.spec()).await;
}

/// The secret outputs of these instances, and the values that they have read from Secrets.
///
/// Pass a whole tree, since a parent may hand a secret to its child. Earlier outputs that an object still
/// holds are included.
pub fn to_hide<'a>(instances: impl Iterator<Item = &'a Instance> + Clone) -> Secrets {
    let outputs = instances.clone().flat_map(|it| it.secret_outputs().chain(it.secret_outputs_in_objects()));
    Secrets::of(outputs).and(instances.map(|it| &it.head.spec().secret_texts))
}

//! Asks the cluster all that a chart's rendering depends on: its version, its kinds, and each `lookup`.

use futures::{StreamExt, TryStreamExt, stream};
use phaseline_plans::chart::{Chart, Release, Subject};
use phaseline_plans::names::{ObjectRef, check_api_version, check_label, check_object_name};
use phaseline_plans::problem::Problem;
use phaseline_plans::template::Lookup;
use serde_json::{Value, json};

use super::CALLS_AT_ONCE;
use crate::base::cluster::{Cluster, ClusterError, Scope};
use crate::base::json::take;
use crate::base::sync::heavy;

/// The answers are stored with the run.
const MAX_ANSWER_BYTES: usize = 4 << 20;
/// A question may depend on the answer to another, and then takes one more rendering.
const MAX_RENDERINGS: usize = 50;

pub enum Unrendered {
    Cluster(ClusterError),
    Chart(Vec<Problem>),
}

impl From<ClusterError> for Unrendered {
    fn from(error: ClusterError) -> Self {
        Self::Cluster(error)
    }
}

/// Gives the release the cluster's version and kinds.
pub async fn describe(cluster: &dyn Cluster, release: &mut Release) -> Result<(), ClusterError> {
    let (version, kinds) = futures::try_join!(cluster.version(), cluster.served_kinds())?;
    release.kubernetes_version = version;
    release.kinds.clear();
    for (kind, served) in kinds {
        release.kinds.entry(served.api_version).or_default().insert(kind, served.namespaced);
    }
    Ok(())
}

/// Renders the chart until every `lookup` has had its answer. The release then keeps the rendering.
/// `expected` are questions that it is likely to ask, which saves renderings.
pub async fn render(
    cluster: &dyn Cluster,
    chart: &Chart,
    subject: Subject<'_>,
    mut release: Release,
    expected: Vec<Lookup>,
) -> Result<Release, Unrendered> {
    let handed_over = chart.take_handover(subject);
    let expected = handed_over.as_ref().map_or(expected, |it| it.questions());
    release.answers = answers(cluster, &release, expected).await.unwrap_or_default().into_iter().collect();
    if let Some(rendering) = handed_over.and_then(|it| it.for_release(&release)) {
        chart.remember(subject, &release, rendering);
        return Ok(release);
    }
    for _ in 0..MAX_RENDERINGS {
        let attempt = heavy(|| chart.attempt(subject, &release));
        let open = attempt.questions.iter().filter(|question| !release.answers.contains_key(question));
        let answered = answers(cluster, &release, open.cloned().collect()).await?;
        // The rendering has taken each open question to find nothing, and it stands if that was right.
        let stands = answered.iter().all(|(_, answer)| answer.is_null());
        release.answers.extend(answered);
        if release.answers.values().map(|answer| answer.to_string().len()).sum::<usize>() > MAX_ANSWER_BYTES {
            let message = format!("what a chart looks up may have {} MiB at most", MAX_ANSWER_BYTES >> 20);
            return Err(ClusterError::fatal(message).into());
        }
        if stands {
            release.answers.retain(|question, _| attempt.questions.contains(question));
            chart.remember(subject, &release, attempt.outcome.map_err(Unrendered::Chart)?.into());
            return Ok(release);
        }
    }
    Err(ClusterError::fatal(format!(
        "the chart's lookups depend on each other more than {MAX_RENDERINGS} deep"
    ))
    .into())
}

async fn answers(
    cluster: &dyn Cluster,
    release: &Release,
    questions: Vec<Lookup>,
) -> Result<Vec<(Lookup, Value)>, ClusterError> {
    let calls = stream::iter(questions).map(|question| async move {
        let about = |error: ClusterError| {
            error.about(format_args!("lookup of {} in {}", question.kind, question.api_version))
        };
        let found = answer(cluster, release, &question).await.map_err(about)?;
        Ok((question, found))
    });
    calls.buffered(CALLS_AT_ONCE).try_collect().await
}

/// It is null if there is no such object.
async fn answer(cluster: &dyn Cluster, release: &Release, question: &Lookup) -> Result<Value, ClusterError> {
    let Lookup { api_version, kind, namespace, name } = question;
    check_api_version(api_version).map_err(ClusterError::fatal)?;
    if !release.kinds.contains_key(api_version) {
        return Err(ClusterError::fatal("the cluster does not serve that API version"));
    }
    // As in Helm, a kind that a served API version lacks has no objects.
    let Some(is_namespaced) = release.is_namespaced(api_version, kind) else { return Ok(Value::Null) };
    let namespace = Some(&**namespace).filter(|namespace| is_namespaced && !namespace.is_empty());
    let object = ObjectRef::new(api_version, kind, namespace, name);
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    // The kind may be that of a CRD which the chart has yet to bring. A name that is not valid names nothing.
    let can_exist = cluster.kind(group, Some(version), kind).await?.is_some()
        && namespace.is_none_or(|namespace| check_label(namespace).is_ok());
    if name.is_empty() {
        let items = if can_exist { cluster.list_in_full(&Scope::of(&object)).await? } else { Vec::new() };
        let items: Vec<_> = items.into_iter().map(without_managers).collect();
        return Ok(
            json!({"apiVersion": api_version, "kind": format!("{kind}List"), "metadata": {}, "items": items}),
        );
    }
    if !can_exist || check_object_name(&object.key()).is_err() || (is_namespaced && namespace.is_none()) {
        return Ok(Value::Null);
    }
    Ok(cluster.get(&object).await?.map(without_managers).unwrap_or_default())
}

fn without_managers(mut object: Value) -> Value {
    take(&mut object, "/metadata", "managedFields");
    object
}

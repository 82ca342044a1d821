//! Uninstalls an Instance that has been deleted.

use std::time::{Duration, SystemTime};

use phaseline::{Cluster, Engine, Error, InstanceId, ObjectRef, Request};

use super::json::text;
use super::requests::recorded;
use super::resource::Resource;
use super::throttle::Purpose;
use super::verdict::Verdict;
use super::{Context, spec};

/// In a namespace that is being deleted, the rights to remove objects may have gone first.
const GIVE_UP_AFTER: Duration = Duration::from_secs(60);

/// Tells whether the namespace is being deleted too.
pub async fn uninstall(
    context: &Context,
    resource: &Resource<'_>,
    verdict: &mut Verdict,
) -> Result<bool, Error> {
    let id = &resource.id;
    let namespace = ObjectRef::new("v1", "Namespace", None, &id.namespace);
    // A controller that may not read namespaces takes this one to be staying.
    let namespace = context.controller.cluster.get(&namespace).await.ok().flatten();
    let namespace_is_terminating =
        namespace.is_some_and(|namespace| namespace["status"]["phase"] == "Terminating");
    // Nothing can be created in a namespace that is going, so no cleanup plan could complete.
    let skip_cleanup = namespace_is_terminating || resource.asks("skip-cleanup");
    let only_forgets = namespace_is_terminating && is_left_to_kubernetes(&context.engine, resource).await?;
    let purge = resource.asks("purge") && !only_forgets;
    // The key keeps a cleanup that has failed from being run in a loop, and any edit tries it again. It
    // names every option, because the engine refuses a key that comes again with other content.
    let mut key =
        format!("uninstall/{}/{skip_cleanup}/{purge}/{namespace_is_terminating}", resource.generation());
    if only_forgets {
        key += "/forget";
    }
    let mut request = Request::uninstall(id.clone())
        .skip_cleanup(skip_cleanup)
        .purge(purge)
        .force(namespace_is_terminating)
        .keep_objects(only_forgets)
        .key(&key);
    // A wrong account would keep the uninstall from ever ending, so an edit of it still counts.
    if spec::check(&context.controller, resource).is_ok() {
        request = request.for_the_controller(spec::service_account(&context.controller, resource));
    }
    verdict.submit(context, (id.clone(), Purpose::Uninstall), key, request).await?;
    Ok(namespace_is_terminating)
}

/// Deleting the namespace removes all that is in it. What the instance has elsewhere gets its time.
async fn is_left_to_kubernetes(engine: &Engine, resource: &Resource<'_>) -> Result<bool, Error> {
    let elsewhere = objects_elsewhere(engine, &resource.id).await?;
    let deleted_at = humantime::parse_rfc3339(text(&resource.live["metadata"]["deletionTimestamp"]));
    let is_overdue = deleted_at.is_ok_and(|time| time + GIVE_UP_AFTER < SystemTime::now());
    if is_overdue && !elsewhere.is_empty() {
        let objects: Vec<_> = elsewhere.iter().map(ToString::to_string).collect();
        tracing::warn!(instance = %resource.id, objects = objects.join(", "), "its namespace is going, and these objects outside it could not be removed");
    }
    Ok(is_overdue || elsewhere.is_empty())
}

async fn objects_elsewhere(engine: &Engine, root: &InstanceId) -> Result<Vec<ObjectRef>, Error> {
    let mut elsewhere = Vec::new();
    let mut open = vec![(root.clone(), None)];
    while let Some((id, parent)) = open.pop() {
        let Some(status) = recorded(engine, &id).await?.filter(|status| status.parent == parent) else {
            continue;
        };
        let objects = engine.objects(&id).await?.into_iter();
        elsewhere.extend(objects.filter(|object| object.namespace.as_ref() != Some(&id.namespace)));
        open.extend(status.children.iter().map(|child| (id.sibling(child), Some(id.name.clone()))));
    }
    Ok(elsewhere)
}

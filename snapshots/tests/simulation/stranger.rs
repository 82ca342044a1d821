//! Somebody else in the cluster, who edits and deletes the engine's objects, and makes their own.

use phaseline::{Cluster, InstanceId, ObjectRef};
use serde_json::{Value, json};

use crate::world::World;

/// What an edit leaves in an object.
pub const EDITED: &str = "edited";

pub async fn interfere(world: &World, root: &InstanceId) {
    rotate_secret(world, root).await;
    let holdings: Vec<_> = {
        let model = &world.state().model;
        let holdings = model.holdings().into_iter();
        holdings.map(|(object, holder)| (object.clone(), model.is_working(holder))).collect()
    };
    let of_kinds = |kinds: &[&str]| -> Vec<_> {
        holdings.iter().filter(|(object, _)| kinds.contains(&&*object.kind)).collect()
    };
    let containers = of_kinds(&["Namespace", "CustomResourceDefinition"]);
    // Kubernetes cannot make the deletion of a Namespace depend on its being empty, so an object that
    // arrives while its holder is at work may be lost with it.
    if let Some((container, _)) = world.pick(&containers)
        && containers.iter().all(|(other, is_working)| other != container || !is_working)
        && world.one_in(2)
    {
        return move_in(world, container).await;
    }
    match (world.below(4), world.pick(&of_kinds(&["ConfigMap", "Deployment"]))) {
        (0, Some((object, _))) if !object.name.ends_with(".kept") => delete(world, object).await,
        (1 | 2, Some((object, _))) => edit(world, object).await,
        _ => squat(world, root).await,
    }
}

/// Every Deployment reads this Secret, and none may restart for it.
async fn rotate_secret(world: &World, root: &InstanceId) {
    if root.namespace != crate::driver::SHARED_NAMESPACE {
        return;
    }
    let secret = ObjectRef::new("v1", "Secret", Some(&root.namespace), "rotated");
    let live = world.cluster.get(&secret).await.unwrap();
    let manifest = json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": secret.name, "namespace": secret.namespace},
        "data": {"text": world.below(1000).to_string()},
    });
    let replacing = live.as_ref().and_then(|live| live["metadata"]["uid"].as_str());
    world.cluster.apply(&manifest, "stranger", replacing).await.unwrap();
    tell(world, "rotations of a foreign Secret", &secret);
}

fn tell(world: &World, what: &'static str, object: &ObjectRef) {
    world.count(what);
    world.log(format_args!("** {what}: {object}"));
    world.check(|model| {
        model.stranger_wrote(object);
        Ok(())
    });
}

/// On a Deployment, this is what `kubectl rollout undo` does.
async fn edit(world: &World, object: &ObjectRef) {
    let live = world.cluster.get(object).await.unwrap().unwrap();
    let patch = if object.kind == "Deployment" {
        let mut containers = live["spec"]["template"]["spec"]["containers"].clone();
        containers[0]["image"] = EDITED.into();
        json!({"spec": {"template": {"spec": {"containers": containers}}}})
    } else {
        json!({"data": {"text": EDITED}})
    };
    world.cluster.patch(object, &patch).await.unwrap();
    tell(world, "foreign edits", object);
}

async fn delete(world: &World, object: &ObjectRef) {
    let live = world.cluster.get(object).await.unwrap().unwrap();
    world.cluster.delete(object, live["metadata"]["uid"].as_str().unwrap(), None).await.unwrap();
    tell(world, "foreign deletions", object);
}

/// Takes a name that a package may want.
async fn squat(world: &World, root: &InstanceId) {
    let suffix = ["", "-app0", ".w", ".extra"][world.below(4) as usize];
    let object = if world.one_in(4) {
        ObjectRef::new("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", None, "app")
    } else {
        ObjectRef::new("v1", "ConfigMap", Some(&root.namespace), &format!("{}{suffix}", root.name))
    };
    let is_anybody_working = world.state().model.is_working(&root.to_string());
    if root.namespace == crate::driver::SHARED_NAMESPACE || !is_anybody_working {
        create(world, "foreign objects under a wanted name", &object).await;
    }
}

async fn move_in(world: &World, container: &ObjectRef) {
    let object = match &*container.kind {
        "Namespace" => ObjectRef::new("v1", "ConfigMap", Some(&container.name), "theirs"),
        _ => ObjectRef::new("example.com/v1", "Widget", Some("elsewhere"), "theirs"),
    };
    create(world, "foreign objects in a Namespace or of a CRD", &object).await;
}

async fn create(world: &World, what: &'static str, object: &ObjectRef) {
    let mut manifest: Value = json!({
        "apiVersion": object.api_version, "kind": object.kind, "metadata": {"name": object.name},
        "data": {"text": "theirs"}, "subjects": [{"name": "theirs"}],
    });
    if let Some(namespace) = &object.namespace {
        manifest["metadata"]["namespace"] = namespace.as_str().into();
    }
    // It is a conflict if the object is there already.
    if world.cluster.apply(&manifest, "stranger", None).await.is_ok() {
        tell(world, what, object);
    }
}

//! What a Namespace or a CRD holds. Deleting either deletes all of that, past every owner's mark.

use futures::{StreamExt, TryStreamExt, stream};
use phaseline_plans::names::{ObjectKey, ObjectRef, items, text};
use serde_json::Value;

use super::{CALLS_AT_ONCE, Objects, Ownership, kinds, labels, marks};
use crate::base::cluster::{ClusterError, Scope};
use crate::base::json::{annotation, is_terminating, label, name};

impl Objects<'_> {
    /// Why a Namespace, a CRD or a volume must not be deleted, if it holds what is not ours to delete, or if
    /// that cannot be known. Unless it is a `purge`, our own objects that are to be kept count too.
    pub(super) async fn reason_to_keep(
        &self,
        container: &Value,
        purge: bool,
    ) -> Result<Option<String>, ClusterError> {
        if kinds::is_volume(&ObjectKey::of(container)) {
            return self.reason_to_keep_volume(container).await;
        }
        let contents = match kinds::is_namespace(&ObjectKey::of(container)) {
            true => self.in_the_namespace(name(container)).await,
            false => self.of_the_definition(container).await,
        };
        let contents = match contents {
            Ok(contents) => contents,
            Err(error) if error.is_transient() => return Err(error),
            Err(error) => return Ok(Some(format!("what it holds cannot be listed: {error}"))),
        };
        let may_go = |object: &Value| {
            let is_precious = marks::is_kept(object) || kinds::is_claim(&ObjectKey::of(object));
            is_terminating(object)
                || (self.owner.ownership(object) == Ownership::Ours && (purge || !is_precious))
        };
        let staying: Vec<_> = contents.iter().filter(|object| !may_go(object)).collect();
        Ok(staying.first().map(|first| match staying.len() {
            1 => format!("it holds {}", ObjectRef::of(first)),
            count => format!("it holds {} and {} more", ObjectRef::of(first), count - 1),
        }))
    }

    async fn of_the_definition(&self, definition: &Value) -> Result<Vec<Value>, ClusterError> {
        let kind = text(definition, "/spec/names/kind");
        match self.cluster.kind(text(definition, "/spec/group"), None, kind).await? {
            Some(served) => self.cluster.list_all(&Scope::new(served.api_version, kind, None)).await,
            None => Err(ClusterError::fatal(format!("the cluster does not serve {kind}"))),
        }
    }

    /// Without what Kubernetes makes by itself, and what only follows from another object there.
    async fn in_the_namespace(&self, namespace: &str) -> Result<Vec<Value>, ClusterError> {
        let mut kinds = self.cluster.namespaced_kinds().await?;
        kinds.retain(|(api_version, kind)| kind != "Event" && !api_version.starts_with("metrics.k8s.io/"));
        let scopes: Vec<_> =
            kinds.iter().map(|(api_version, kind)| Scope::new(api_version, kind, Some(namespace))).collect();
        let lists = stream::iter(scopes).map(|scope| async move { self.cluster.list_all(&scope).await });
        let mut contents = lists.buffered(CALLS_AT_ONCE).try_concat().await?;
        let has_owner_here = |object: &Value| {
            let owners = items(object, "/metadata/ownerReferences");
            owners.iter().any(|owner| kinds.iter().any(|(_, kind)| owner["kind"] == **kind))
        };
        contents.retain(|object| !has_owner_here(object) && !self.comes_with_the_namespace(object));
        Ok(contents)
    }

    fn comes_with_the_namespace(&self, object: &Value) -> bool {
        let key = ObjectKey::of(object);
        let is_in_our_namespace = object["metadata"]["namespace"] == *self.owner.id.namespace;
        match (&*key.group, &*key.kind) {
            ("", "ServiceAccount") => key.name == "default",
            ("", "ConfigMap") => ["kube-root-ca.crt", "openshift-service-ca.crt"].contains(&&*key.name),
            ("", "Secret") => annotation(object, "kubernetes.io/service-account.name") == Some("default"),
            // They have their Service's labels, and outlast it by a moment.
            ("", "Endpoints") => label(object, labels::INSTANCE).is_some(),
            // It is this instance, as a controller shows it.
            ("kudo.dev", "Instance") => is_in_our_namespace && key.name == self.owner.id.name,
            _ => false,
        }
    }
}

//! The kinds that the simulated cluster serves.

use phaseline_plans::names::{items, text};

use super::world::World;
use crate::base::cluster::Served;

/// Each version, with its namespaced kinds and then its cluster-scoped ones. Preferred versions come first.
const BUILT_IN: [(&str, &str, &str); 18] = [
    (
        "v1",
        "ConfigMap Endpoints Event LimitRange PersistentVolumeClaim Pod PodTemplate ReplicationController \
         ResourceQuota Secret Service ServiceAccount",
        "Namespace Node PersistentVolume",
    ),
    ("apps/v1", "ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet", ""),
    ("batch/v1", "CronJob Job", ""),
    ("autoscaling/v2", "HorizontalPodAutoscaler", ""),
    ("autoscaling/v1", "HorizontalPodAutoscaler", ""),
    ("policy/v1", "PodDisruptionBudget", ""),
    ("rbac.authorization.k8s.io/v1", "Role RoleBinding", "ClusterRole ClusterRoleBinding"),
    ("networking.k8s.io/v1", "Ingress NetworkPolicy", "IngressClass"),
    ("discovery.k8s.io/v1", "EndpointSlice", ""),
    ("coordination.k8s.io/v1", "Lease", ""),
    ("storage.k8s.io/v1", "CSIStorageCapacity", "CSIDriver StorageClass VolumeAttributesClass"),
    ("resource.k8s.io/v1", "ResourceClaim ResourceClaimTemplate", "DeviceClass"),
    ("scheduling.k8s.io/v1", "", "PriorityClass"),
    ("node.k8s.io/v1", "", "RuntimeClass"),
    ("flowcontrol.apiserver.k8s.io/v1", "", "FlowSchema PriorityLevelConfiguration"),
    ("apiextensions.k8s.io/v1", "", "CustomResourceDefinition"),
    ("apiregistration.k8s.io/v1", "", "APIService"),
    (
        "admissionregistration.k8s.io/v1",
        "",
        "MutatingWebhookConfiguration ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding \
         ValidatingWebhookConfiguration",
    ),
];

/// The name of each kind, once for each of its versions.
pub fn all(world: &World) -> Vec<(String, Served)> {
    matching(world, |_| true)
}

fn matching(world: &World, is_wanted: impl Fn(&str) -> bool) -> Vec<(String, Served)> {
    let mut kinds = Vec::new();
    for (api_version, namespaced, global) in BUILT_IN {
        for (names, has_namespaces) in [(namespaced, true), (global, false)] {
            let names = names.split_whitespace().filter(|kind| is_wanted(kind));
            kinds.extend(names.map(|kind| (kind.to_owned(), Served::new(api_version, has_namespaces))));
        }
    }
    for definition in world.definitions().filter(|it| is_wanted(text(it, "/spec/names/kind"))) {
        for version in items(definition, "/spec/versions").iter().filter(|version| version["served"] == true)
        {
            let api_version = format!("{}/{}", text(definition, "/spec/group"), text(version, "/name"));
            let served = Served::new(api_version, text(definition, "/spec/scope") == "Namespaced");
            kinds.push((text(definition, "/spec/names/kind").to_owned(), served));
        }
    }
    kinds
}

pub fn served(world: &World, group: &str, version: Option<&str>, kind: &str) -> Option<Served> {
    matching(world, |name| name == kind).into_iter().map(|(_, served)| served).find(|served| {
        let (its_group, its_version) =
            served.api_version.split_once('/').unwrap_or(("", &served.api_version));
        its_group == group && version.is_none_or(|version| version == its_version)
    })
}

/// The API version and the name of each kind that lives in namespaces.
pub fn namespaced(world: &World) -> Vec<(String, String)> {
    let mut kinds: Vec<(String, String)> = Vec::new();
    for (api_version, namespaced, _) in BUILT_IN {
        for kind in namespaced.split_whitespace() {
            if kinds.iter().all(|(_, known)| known != kind) {
                kinds.push((api_version.to_string(), kind.to_owned()));
            }
        }
    }
    for definition in world.definitions() {
        let kind = text(definition, "/spec/names/kind");
        let served = served(world, text(definition, "/spec/group"), None, kind);
        kinds.extend(
            served.filter(|served| served.namespaced).map(|served| (served.api_version, kind.to_owned())),
        );
    }
    kinds
}

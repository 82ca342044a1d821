//! The kinds that the simulated cluster serves: the built-in ones, and those of the `definitions`, its CRDs.

use phaseline_plans::names::{items, text};
use serde_json::Value;

use crate::base::cluster::Served;
use crate::base::json::group_and_version;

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
pub fn all(definitions: &[&Value]) -> Vec<(String, Served)> {
    matching(definitions, |_| true)
}

fn matching(definitions: &[&Value], is_wanted: impl Fn(&str) -> bool) -> Vec<(String, Served)> {
    let mut kinds = Vec::new();
    for (api_version, namespaced, global) in BUILT_IN {
        for (names, has_namespaces) in [(namespaced, true), (global, false)] {
            let names = names.split_whitespace().filter(|kind| is_wanted(kind));
            kinds.extend(names.map(|kind| (kind.to_owned(), Served::new(api_version, has_namespaces))));
        }
    }
    for definition in definitions.iter().filter(|it| is_wanted(text(it, "/spec/names/kind"))) {
        for version in items(definition, "/spec/versions").iter().filter(|version| version["served"] == true)
        {
            let api_version = format!("{}/{}", text(definition, "/spec/group"), text(version, "/name"));
            let served = Served::new(api_version, text(definition, "/spec/scope") == "Namespaced");
            kinds.push((text(definition, "/spec/names/kind").to_owned(), served));
        }
    }
    kinds
}

pub fn served(definitions: &[&Value], group: &str, version: Option<&str>, kind: &str) -> Option<Served> {
    matching(definitions, |name| name == kind).into_iter().map(|(_, served)| served).find(|served| {
        let (its_group, its_version) = group_and_version(&served.api_version);
        its_group == group && version.is_none_or(|version| version == its_version)
    })
}

/// The API version and the name of each kind that lives in namespaces.
pub fn namespaced(definitions: &[&Value]) -> Vec<(String, String)> {
    let mut kinds: Vec<(String, String)> = Vec::new();
    for (api_version, namespaced, _) in BUILT_IN {
        for kind in namespaced.split_whitespace() {
            if kinds.iter().all(|(_, known)| known != kind) {
                kinds.push((api_version.to_string(), kind.to_owned()));
            }
        }
    }
    for definition in definitions {
        let kind = text(definition, "/spec/names/kind");
        let served = served(definitions, text(definition, "/spec/group"), None, kind);
        kinds.extend(
            served.filter(|served| served.namespaced).map(|served| (served.api_version, kind.to_owned())),
        );
    }
    kinds
}

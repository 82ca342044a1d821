//! Everything beside its values that a chart's rendering depends on. A run stores this, so that it can render again.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::Rendering;
use crate::template::Answers;
use crate::time::Time;

/// For each API version that a cluster serves: its kinds, and whether each has namespaces.
pub type Kinds = BTreeMap<String, BTreeMap<String, bool>>;

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Release {
    pub revision: u64,
    pub is_install: bool,
    /// What `now` gives.
    pub time: Time,
    pub kubernetes_version: String,
    pub kinds: Kinds,
    /// What `lookup` has found. It may hold a Secret's data.
    pub answers: Answers,
    /// Its rendering has shown that, so an uninstall need not render it again.
    pub has_no_delete_hooks: bool,
    pub cache: Cache,
}

/// The last rendering of a release, with a digest of the other inputs. It is never stored, and a clone is empty.
#[derive(Default)]
pub struct Cache(Mutex<Option<(String, Arc<Rendering>)>>);

impl Cache {
    pub(super) fn lock(&self) -> MutexGuard<'_, Option<(String, Arc<Rendering>)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Clone for Cache {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl PartialEq for Cache {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Cache {}

impl std::fmt::Debug for Release {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Release").field(&self.revision).finish()
    }
}

/// The groups that Helm 4.2 takes a cluster to serve when it has none to ask, with their versions.
const BUILT_IN: [(&str, &str); 23] = [
    ("admissionregistration.k8s.io", "v1 v1alpha1 v1beta1"),
    ("apiextensions.k8s.io", "v1 v1beta1"),
    ("apps", "v1 v1beta1 v1beta2"),
    ("authentication.k8s.io", "v1 v1alpha1 v1beta1"),
    ("authorization.k8s.io", "v1 v1beta1"),
    ("autoscaling", "v1 v2"),
    ("batch", "v1 v1beta1"),
    ("certificates.k8s.io", "v1 v1alpha1 v1beta1"),
    ("coordination.k8s.io", "v1 v1alpha2 v1beta1"),
    ("discovery.k8s.io", "v1 v1beta1"),
    ("events.k8s.io", "v1 v1beta1"),
    ("extensions", "v1beta1"),
    ("flowcontrol.apiserver.k8s.io", "v1 v1beta1 v1beta2 v1beta3"),
    ("internal.apiserver.k8s.io", "v1alpha1"),
    ("networking.k8s.io", "v1 v1beta1"),
    ("node.k8s.io", "v1 v1alpha1 v1beta1"),
    ("policy", "v1 v1beta1"),
    ("rbac.authorization.k8s.io", "v1 v1alpha1 v1beta1"),
    ("resource.k8s.io", "v1 v1alpha3 v1beta1 v1beta2"),
    ("scheduling.k8s.io", "v1 v1alpha2 v1beta1"),
    ("storage.k8s.io", "v1 v1alpha1 v1beta1"),
    ("storagemigration.k8s.io", "v1beta1"),
    ("", "v1"),
];

impl Release {
    /// An install with no cluster to ask, as `helm template` has it.
    pub fn offline(time: Time) -> Self {
        let versions = BUILT_IN.iter().flat_map(|(group, versions)| {
            versions
                .split(' ')
                .map(move |version| format!("{group}/{version}").trim_start_matches('/').to_owned())
        });
        Self {
            revision: 1,
            is_install: true,
            time,
            kubernetes_version: "v1.36.0".into(),
            kinds: versions.map(|version| (version, BTreeMap::new())).collect(),
            ..Self::default()
        }
    }

    /// Each `GROUP/VERSION`, and each `GROUP/VERSION/Kind`.
    pub(super) fn api_versions(&self) -> impl Iterator<Item = String> {
        self.kinds.iter().flat_map(|(version, kinds)| {
            [version.clone()].into_iter().chain(kinds.keys().map(move |kind| format!("{version}/{kind}")))
        })
    }

    /// Whether the kind has namespaces, if the cluster serves it.
    pub fn is_namespaced(&self, api_version: &str, kind: &str) -> Option<bool> {
        self.kinds.get(api_version)?.get(kind).copied()
    }

    /// Adds the kinds that a CustomResourceDefinition brings.
    pub fn learn(&mut self, definition: &serde_json::Value) {
        let spec = &definition["spec"];
        let (Some(group), Some(kind)) = (spec["group"].as_str(), spec["names"]["kind"].as_str()) else {
            return;
        };
        for version in
            crate::names::items(spec, "/versions").iter().filter(|version| version["served"] == true)
        {
            let api_version = format!("{group}/{}", version["name"].as_str().unwrap_or_default());
            self.kinds.entry(api_version).or_default().insert(kind.to_owned(), spec["scope"] != "Cluster");
        }
    }
}

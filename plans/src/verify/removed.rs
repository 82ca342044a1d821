//! API versions that Kubernetes no longer serves.

/// An API version, a kind, and the minor version of Kubernetes 1 that removed it. An empty kind stands for
/// all, and the first entry that fits counts.
const REMOVED: [(&str, &str, u32); 27] = [
    ("extensions/v1beta1", "Ingress", 22),
    ("extensions/v1beta1", "", 16),
    ("apps/v1beta1", "", 16),
    ("apps/v1beta2", "", 16),
    ("admissionregistration.k8s.io/v1beta1", "MutatingWebhookConfiguration", 22),
    ("admissionregistration.k8s.io/v1beta1", "ValidatingWebhookConfiguration", 22),
    ("apiextensions.k8s.io/v1beta1", "", 22),
    ("apiregistration.k8s.io/v1beta1", "", 22),
    ("certificates.k8s.io/v1beta1", "CertificateSigningRequest", 22),
    ("coordination.k8s.io/v1beta1", "Lease", 22),
    ("networking.k8s.io/v1beta1", "Ingress", 22),
    ("networking.k8s.io/v1beta1", "IngressClass", 22),
    ("rbac.authorization.k8s.io/v1beta1", "", 22),
    ("scheduling.k8s.io/v1beta1", "", 22),
    ("storage.k8s.io/v1beta1", "StorageClass", 22),
    ("storage.k8s.io/v1beta1", "CSIDriver", 22),
    ("storage.k8s.io/v1beta1", "CSIStorageCapacity", 27),
    ("batch/v1beta1", "", 25),
    ("discovery.k8s.io/v1beta1", "", 25),
    ("events.k8s.io/v1beta1", "", 25),
    ("autoscaling/v2beta1", "", 25),
    ("policy/v1beta1", "", 25),
    ("node.k8s.io/v1beta1", "", 25),
    ("autoscaling/v2beta2", "", 26),
    ("flowcontrol.apiserver.k8s.io/v1beta1", "", 26),
    ("flowcontrol.apiserver.k8s.io/v1beta2", "", 29),
    ("flowcontrol.apiserver.k8s.io/v1beta3", "", 32),
];

/// Says which release of Kubernetes removed the kind in this version, if one did.
pub fn warning(api_version: &str, kind: &str) -> Option<String> {
    let (.., minor) = REMOVED
        .iter()
        .find(|(version, only, _)| *version == api_version && (only.is_empty() || *only == kind))?;
    Some(format!("Kubernetes 1.{minor} removed {kind} in {api_version}"))
}

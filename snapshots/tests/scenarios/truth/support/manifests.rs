//! Templates that several stories share.

use crate::draft::{config_map, object};

/// A ConfigMap that tells which version of the package applied it.
pub fn version_map(name: &str) -> String {
    config_map(name, "{{ .OperatorVersion }}")
}

pub fn claim(name: &str) -> String {
    let spec = "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}} }";
    object("v1", "PersistentVolumeClaim", name, spec)
}

pub fn secret(name: &str, value: &str) -> String {
    object("v1", "Secret", name, &format!("data:\n  value: {{{{ {value} | b64enc }}}}"))
}

/// A Secret with a random value.
pub fn password() -> String {
    secret("password", "randAlphaNum 16")
}

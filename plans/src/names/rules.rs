//! Which names Kubernetes accepts.

use super::ObjectKey;

/// Checks a DNS label. A namespace is one, and so is an instance's name, since it goes into names and labels.
pub fn check_label(name: &str) -> Result<(), String> {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    if name.len() > 63 {
        Err(too_long(name, 63))
    } else if name.is_empty() || !name.chars().all(allowed) || name.starts_with('-') || name.ends_with('-') {
        Err("use lower-case letters, digits and '-', and start and end with a letter or digit".into())
    } else {
        Ok(())
    }
}

pub fn is_label_value(value: &str) -> bool {
    let edge = |c: char| c.is_ascii_alphanumeric();
    let inner = value.chars().all(|c| edge(c) || "-_.".contains(c));
    value.len() <= 63 && inner && value.starts_with(edge) && value.ends_with(edge)
}

/// Checks that an `apiVersion` can be part of a URL.
pub fn check_api_version(api_version: &str) -> Result<(), String> {
    let safe = |c: char| c.is_ascii_alphanumeric() || "./-".contains(c);
    let parts = api_version.split('/').filter(|part| part.starts_with(|c: char| c.is_ascii_alphanumeric()));
    if !api_version.chars().all(safe) || api_version.matches('/').count() + 1 != parts.take(2).count() {
        return Err("`apiVersion` must be VERSION or GROUP/VERSION".into());
    }
    Ok(())
}

/// Checks that an object's name can be a URL segment, and is short enough for its kind.
pub fn check_object_name(key: &ObjectKey) -> Result<(), String> {
    let limit = match (key.group.as_str(), key.kind.as_str()) {
        // Their controllers put the name and an 11-character suffix in a label, and the API server
        // accepts a StatefulSet that can then never have a pod.
        ("apps", "StatefulSet") | ("batch", "CronJob") => 52,
        ("", "Service" | "Namespace") | ("batch", "Job") => 63,
        _ => 253,
    };
    let breaks_url = |c: char| "/%?#".contains(c) || c.is_whitespace() || c.is_control();
    if key.name.len() > limit {
        Err(too_long(&key.name, limit) + "; try a shorter instance name")
    } else if key.name.contains(breaks_url) || key.name == "." || key.name == ".." {
        Err("a name cannot hold spaces or any of / % ? #".into())
    } else {
        Ok(())
    }
}

fn too_long(name: &str, limit: usize) -> String {
    format!("the name is too long for Kubernetes: {} characters, where {limit} are allowed", name.len())
}

//! The names, the pod and the outputs of a `Pipe` task.

use std::collections::BTreeMap;
use std::path::{Component, Path};

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::names::{InstanceId, ObjectRef, items, text};
use crate::operator::{Operator, OutputKind, Pipe, PipeOutput, TaskSpec};
use crate::plan::Place;

/// The container that keeps the pod alive while its files are read.
pub const WAITER: &str = "waiter";
/// The image of that container, unless the engine is given another.
pub const DEFAULT_IMAGE: &str = "busybox";
const POD_SUFFIX: &str = "pipepod";
pub const MAX_FILE_BYTES: usize = 1 << 20;

/// What KUDO keeps of a name when it goes into that of a pod or an output.
pub fn name_part(text: &str) -> String {
    text.to_lowercase().chars().filter(char::is_ascii_alphanumeric).collect()
}

/// Whether two instances have different names, and yet KUDO would give their outputs the same ones.
pub fn are_twins(one: &str, other: &str) -> bool {
    one != other && name_part(one) == name_part(other)
}

/// The name that KUDO gives a pipe's pod or output. It has no hyphen.
fn kudos_name(id: &InstanceId, place: Place, task: &str, suffix: &str) -> String {
    let parts = [&id.name, place.plan, place.phase, place.step, task, suffix].map(name_part);
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(".")
}

/// What an instance with a [twin](are_twins) uses instead of KUDO's name. It begins with the instance's
/// name as it is and a hyphen, so no other instance can have it.
pub(crate) fn own_name(id: &InstanceId, kudos_name: &str) -> String {
    format!("{}-{}", id.name, kudos_name.split_once('.').map_or(kudos_name, |(_, rest)| rest))
}

pub(crate) fn is_own_name(name: &str) -> bool {
    name.contains('-')
}

/// Whether these outputs, by key, are those of an instance with a [twin](are_twins).
pub fn has_own_names(outputs: &BTreeMap<String, String>) -> bool {
    outputs.values().any(|name| is_own_name(name))
}

/// A pipe's pod is named in the manner of the instance's `outputs`.
pub fn pod_name(id: &InstanceId, outputs: &BTreeMap<String, String>, place: Place, task: &str) -> String {
    let name = kudos_name(id, place, task, POD_SUFFIX);
    if has_own_names(outputs) { own_name(id, &name) } else { name }
}

/// The object for each key. It is named after the task's first use, in `deploy` if it has one
/// there, so that all plans mean the same object.
pub(crate) fn outputs(id: &InstanceId, operator: &Operator) -> BTreeMap<String, ObjectRef> {
    let mut outputs = BTreeMap::new();
    for (place, task) in operator.uses() {
        let TaskSpec::Pipe(pipe) = &task.spec else { continue };
        for PipeOutput { key, kind, .. } in &pipe.outputs {
            let name = kudos_name(id, place, &task.name, key);
            outputs.entry(key.clone()).or_insert(ObjectRef::new(
                "v1",
                (*kind).into(),
                Some(&id.namespace),
                &name,
            ));
        }
    }
    outputs
}

/// Every output of the package, as an instance with no twin has it.
pub fn outputs_with_kudos_names(id: &InstanceId, operator: &Operator) -> Vec<ObjectRef> {
    outputs(id, operator).into_values().collect()
}

/// Checks the author's pod, and adds the container that waits beside its files.
pub(crate) fn complete_pod(mut pod: Value, pipe: &Pipe, name: &str) -> Result<Value, String> {
    if text(&pod, "/kind") != "Pod" || !items(&pod, "/spec/containers").is_empty() {
        return Err(
            "a pipe's template must be a Pod with no `containers`; it works in an init container".into()
        );
    }
    let [init] = items(&pod, "/spec/initContainers") else {
        return Err("a pipe's pod needs exactly one init container".into());
    };
    let shared: Vec<_> =
        items(&pod, "/spec/volumes").iter().filter(|volume| volume.get("emptyDir").is_some()).collect();
    let [volume] = shared[..] else { return Err("a pipe's pod needs exactly one emptyDir volume".into()) };
    let mount = items(init, "/volumeMounts").iter().find(|mount| mount.get("name") == volume.get("name"));
    let mount = mount.ok_or("a pipe's init container must mount the emptyDir volume")?;
    let folder = text(mount, "/mountPath");
    for output in &pipe.outputs {
        let inside =
            Path::new(&output.path).strip_prefix(folder).ok().filter(|rest| rest.file_name().is_some());
        if !inside.is_some_and(|rest| rest.components().all(|part| matches!(part, Component::Normal(_)))) {
            return Err(format!("the piped file {} is not inside the emptyDir at {folder}", output.path));
        }
    }
    let mut waiter = json!({
        "name": WAITER,
        "image": DEFAULT_IMAGE,
        // An image with no tag would be pulled every time, even on a node that has it and reaches no registry.
        "imagePullPolicy": "IfNotPresent",
        "command": ["/bin/sh", "-c", "trap 'exit 0' TERM; while true; do sleep 3600 & wait $!; done"],
        "volumeMounts": [mount],
    });
    // The same user can read the files, and passes the same admission policies.
    for key in ["securityContext", "resources"] {
        if let Some(value) = init.get(key) {
            waiter[key] = value.clone();
        }
    }
    pod["spec"]["containers"] = json!([waiter]);
    if pod["spec"]["restartPolicy"] != "Never" {
        pod["spec"]["restartPolicy"] = "OnFailure".into();
    }
    if !pod["metadata"].is_object() {
        pod["metadata"] = json!({});
    }
    pod["apiVersion"] = "v1".into();
    pod["metadata"]["name"] = name.into();
    Ok(pod)
}

/// Replaces the image of the container that was added to a pipe's pod.
pub fn set_waiter_image(pod: &mut Value, image: &str) {
    if let Some(field) = pod.pointer_mut("/spec/containers/0/image") {
        *field = image.into();
    }
}

/// The Secret or ConfigMap that keeps a file. Errors never quote the file.
pub fn output_object(output: &PipeOutput, name: &str, content: &[u8]) -> Result<Value, String> {
    let entries = match output.is_env_file {
        true => env_entries(content).map_err(|why| format!("{}: {why}", output.path))?,
        false => vec![(output.path.rsplit('/').next().unwrap_or(""), content)],
    };
    let kind: &str = output.kind.into();
    let mut object = json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}});
    for (key, bytes) in entries {
        match (output.kind, str::from_utf8(bytes)) {
            (OutputKind::ConfigMap, Ok(text)) => object["data"][key] = text.into(),
            (OutputKind::ConfigMap, Err(_)) => {
                object["binaryData"][key] = BASE64_STANDARD.encode(bytes).into()
            }
            (OutputKind::Secret, _) => object["data"][key] = BASE64_STANDARD.encode(bytes).into(),
        }
    }
    Ok(object)
}

fn env_entries(content: &[u8]) -> Result<Vec<(&str, &[u8])>, String> {
    let text = str::from_utf8(content).map_err(|_| "an envFile must be UTF-8 text")?;
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim_start).zip(1..);
    let entries =
        lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#')).map(|(line, number)| {
            let valid = |key: &str| {
                !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
            };
            let entry = line.split_once('=').filter(|(key, _)| valid(key));
            entry
                .map(|(key, value)| (key, value.as_bytes()))
                .ok_or_else(|| format!("line {number} is not KEY=VALUE"))
        });
    entries.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn output(kind: OutputKind, is_env_file: bool) -> PipeOutput {
        PipeOutput { key: "k".into(), kind, path: "/out/app.env".into(), is_env_file }
    }

    #[test]
    fn a_file_is_one_entry_and_an_env_file_is_many() {
        let data = |kind, env, content: &[u8]| output_object(&output(kind, env), "n", content).unwrap();
        assert_eq!(data(OutputKind::Secret, false, b"hi")["data"], json!({"app.env": "aGk="}));
        assert_eq!(data(OutputKind::ConfigMap, false, b"\xff")["binaryData"], json!({"app.env": "/w=="}));
        assert_eq!(
            data(OutputKind::ConfigMap, true, b"# c\r\nA=1=2\r\n\r\n B=\n")["data"],
            json!({"A": "1=2", "B": ""})
        );
    }

    #[test]
    fn a_bad_env_line_is_numbered_and_not_quoted() {
        let error = output_object(&output(OutputKind::Secret, true), "n", b"A=1\nhunter2").unwrap_err();
        assert_eq!(error, "/out/app.env: line 2 is not KEY=VALUE");
    }
}

//! Finds the manifests of one task that land on one object. Only the later one would count, and its
//! author most likely meant to have both.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::names::ObjectKey;
use crate::operator::Task;
use crate::package::Dialect;
use crate::plan::Place;
use crate::problem::{LineError, Problem};
use crate::render::Renderer;
use crate::wants::Inputs;

/// `manifests` are what the task wants applied. Only if two collide is it rendered again, for their lines.
pub fn find(inputs: &Inputs, place: Place, task: &Task, manifests: &[Value]) -> Vec<Problem> {
    let mut keys = BTreeSet::new();
    if manifests.iter().all(|manifest| keys.insert(ObjectKey::of(manifest))) {
        return Vec::new();
    }
    let spec = inputs.spec.with(inputs.overrides);
    let renderer = Renderer::new(inputs.id, &spec, place).at(inputs.now).knowing(inputs.variables);
    let mut first_places = BTreeMap::new();
    let mut problems = Vec::new();
    for template in task.spec.templates() {
        for (object, line) in renderer.objects_with_lines(template).unwrap_or_default() {
            let key = ObjectKey::of(&object);
            let Some((first_file, first_line)) = first_places.get(&key) else {
                first_places.insert(key, (&spec.operator()[template].path, line));
                continue;
            };
            let message = format!(
                "task {:?} has {key} twice; the first is in {first_file}, line {first_line}",
                task.name
            );
            let help = match spec.operator().package.dialect() {
                Dialect::Kudo => "rename or remove one; a manifest's own namespace does not set it apart",
                Dialect::V1 | Dialect::Helm => "rename or remove one",
            };
            problems.push(renderer.problem(template, LineError::new(line, message)).help(help.to_owned()));
        }
    }
    problems
}

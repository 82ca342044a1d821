//! Reads `params.yaml`.

use std::collections::BTreeMap;
use std::sync::Arc;

use strum::VariantNames;

use super::reader::Reader;
use crate::operator::{Task, TaskSpec};
use crate::params::{Mutability, Parameter, Type};
use crate::plan::Plan;
use crate::yaml::{Content, Node};

const NOT_ALLOWED: &str = "not-allowed";

/// A parameter whose trigger has yet to be checked.
pub(super) struct Declared {
    pub parameter: Parameter,
    trigger_line: usize,
}

pub(super) fn read(reader: &mut Reader, root: &Node) -> Vec<Declared> {
    if let Content::Map(entries) = &root.content
        && entries.iter().all(|entry| entry.key != "parameters")
        && let Some(stray) = entries.iter().find(|entry| entry.value.text().is_none())
    {
        let help = "list them under `parameters:`, each with a `name`".to_owned();
        reader.error(stray.line, "this file has no `parameters`", Some(help));
    }
    let named = reader.named(root, "parameters", "parameter");
    named.into_iter().map(|(name, node)| declared(reader, name, node)).collect()
}

fn declared(reader: &mut Reader, name: &str, node: &Node) -> Declared {
    let trigger = reader.text(node, "trigger");
    let immutable = reader.flag(node, "immutable").unwrap_or(false);
    let mut parameter = Parameter {
        name: name.to_owned(),
        line: node.line,
        description: node.get("description").and_then(Node::text).map(str::to_owned),
        kind: reader.word(node, "type", Type::VARIANTS).unwrap_or_default(),
        default: None,
        required: reader.flag(node, "required").unwrap_or(true),
        trigger: trigger.map(|(plan, _)| plan.to_owned()),
        mutability: if immutable { Mutability::Immutable } else { Mutability::Mutable },
        choices: reader.list(node, "enum").iter().map(Node::to_parameter).collect(),
    };
    let default = match node.get("default") {
        Some(default) => Some((default.to_parameter(), default.line)),
        None if matches!(parameter.kind, Type::Array | Type::Map) => Some((String::new(), node.line)),
        None => None,
    };
    parameter.default = default.map(|(text, line)| match parameter.accept(&text) {
        Ok(accepted) => accepted,
        // An empty default stands for "not set", whatever the type.
        Err(_) if text.is_empty() => text,
        Err(expected) => {
            reader.error(line, format!("the default of {name} must be {expected}"), None);
            text
        }
    });
    Declared { parameter, trigger_line: trigger.map_or(node.line, |(_, line)| line) }
}

/// Ties each trigger to its plan.
pub(super) fn link(
    reader: &mut Reader,
    declared: Vec<Declared>,
    plans: &BTreeMap<String, Arc<Plan>>,
    tasks: &[Task],
) -> Vec<Parameter> {
    let only_dummies =
        |plan: &Plan| plan.slots().all(|slot| matches!(tasks[plan[slot].task.0].spec, TaskSpec::Dummy(_)));
    // KUDO looks for a trigger's plan only when its parameter changes, so some packages leave this one out.
    let forbids = plans.get(NOT_ALLOWED).is_none_or(|plan| only_dummies(plan));
    let link = |Declared { mut parameter, trigger_line }| {
        match parameter.trigger.as_deref() {
            Some(NOT_ALLOWED) if forbids => {
                if parameter.mutability == Mutability::Mutable {
                    parameter.mutability = Mutability::NotAllowed;
                }
                if !plans.contains_key(NOT_ALLOWED) {
                    parameter.trigger = None;
                }
            }
            Some(plan) if !plans.contains_key(plan) => {
                reader.unknown("plan", (plan, trigger_line), plans.keys().map(String::as_str));
            }
            _ => {}
        }
        parameter
    };
    declared.into_iter().map(link).collect()
}

//! Keys that the schemas do not have, and keys that are given twice.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde_json::Value;

use super::Findings;
use crate::names::items;
use crate::package::{OPERATOR_FILE, PARAMS_FILE, Package};
use crate::problem::suggest;
use crate::schema;
use crate::yaml::{self, Content, Node};

pub(super) fn check(package: &Package, found: &mut Findings) {
    static SCHEMAS: LazyLock<[(&str, Value); 2]> =
        LazyLock::new(|| [(OPERATOR_FILE, schema::operator()), (PARAMS_FILE, schema::params())]);
    for (file, schema) in &*SCHEMAS {
        if let Some(Ok(root)) = package.file(file).map(yaml::parse) {
            walk(file, &root, schema, found);
        }
    }
}

fn walk(file: &str, node: &Node, schema: &Value, found: &mut Findings) {
    const MAX_WARNINGS: usize = 200;
    let entries = match &node.content {
        Content::Scalar { .. } => return,
        Content::List(members) => {
            for member in members {
                walk(file, member, &schema["items"], found);
            }
            return;
        }
        Content::Map(entries) => entries,
    };
    let kind = Value::from(node.get("kind").and_then(Node::text));
    let case =
        items(schema, "/allOf").iter().find(|case| items(case, "/if/properties/kind/enum").contains(&kind));
    // Of keys that a merge brings in, the later is meant to win. Those of the map itself follow its start.
    let mut seen = BTreeMap::new();
    for entry in entries {
        let inner = case
            .and_then(|case| case["then"]["properties"].get(&entry.key))
            .or(schema["properties"].get(&entry.key));
        match (inner, schema["properties"].as_object()) {
            _ if found.warnings.len() >= MAX_WARNINGS => return,
            (None, Some(known)) => {
                let help =
                    suggest(&entry.key, known.keys().map(String::as_str)).filter(|help| help.ends_with('?'));
                found.warn(file, entry.line, format!("the key {:?} means nothing here", entry.key), help);
            }
            _ => walk(file, &entry.value, inner.unwrap_or(&schema["additionalProperties"]), found),
        }
        if let Some(first) = seen.insert(&entry.key, entry.line).filter(|first| *first >= node.line) {
            found.warn(
                file,
                entry.line,
                format!("the key {:?} overrides the one on line {first}", entry.key),
                None,
            );
        }
    }
}

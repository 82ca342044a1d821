//! Finds the keys of a file that its schema does not have, and those that are given twice.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde_json::Value;

use super::NEEDS_V1;
use crate::names::items;
use crate::package::{OPERATOR_FILE, PARAMS_FILE};
use crate::problem::{Problem, suggest_nearest};
use crate::yaml::{Content, Node};

const MAX_FINDINGS: usize = 200;

/// A fleet may add any number of `x-` keys to those that are known.
const MAX_CANDIDATES: usize = 1000;

#[derive(Default)]
pub struct OddKeys {
    /// Keys that mean nothing, or that override an earlier one.
    pub faulty: Vec<Problem>,
    /// Keys that only `apiVersion: phaseline.dev/v1` has, each with its line.
    pub of_runbooks: Vec<(String, usize)>,
}

/// `is_custom` tells the task kinds whose spec is the embedding program's business.
pub fn odd_keys(file: &str, root: &Node, is_custom: &dyn Fn(&str) -> bool) -> OddKeys {
    static OPERATOR: LazyLock<Value> = LazyLock::new(super::operator);
    static PARAMS: LazyLock<Value> = LazyLock::new(super::params);
    let mut walk = Walk { file, is_custom, found: OddKeys::default() };
    match file {
        OPERATOR_FILE => walk.visit(root, &OPERATOR),
        PARAMS_FILE => walk.visit(root, &PARAMS),
        _ => {}
    }
    walk.found
}

/// A key at the top that begins with `x-` is a place for anchors.
pub fn odd_keys_of_a_fleet(file: &str, root: &Node) -> Vec<Problem> {
    let mut schema = super::fleet();
    if let Content::Map(entries) = &root.content {
        for entry in entries.iter().filter(|entry| entry.key.starts_with("x-")) {
            schema["properties"][&entry.key] = true.into();
        }
    }
    let mut walk = Walk { file, is_custom: &|_| false, found: OddKeys::default() };
    walk.visit(root, &schema);
    walk.found.faulty
}

struct Walk<'a> {
    file: &'a str,
    is_custom: &'a dyn Fn(&str) -> bool,
    found: OddKeys,
}

impl Walk<'_> {
    fn visit(&mut self, node: &Node, schema: &Value) {
        let entries = match &node.content {
            Content::Scalar { .. } => return,
            Content::List(members) => return members.iter().for_each(|it| self.visit(it, &schema["items"])),
            Content::Map(entries) => entries,
        };
        let kind = Value::from(node.get("kind").and_then(Node::text).filter(|kind| !(self.is_custom)(kind)));
        let case = items(schema, "/allOf")
            .iter()
            .find(|case| items(case, "/if/properties/kind/enum").contains(&kind));
        // A key may override one that a YAML merge (`<<`) has brought in. That one is on a line before the
        // map's own first.
        let mut seen = BTreeMap::new();
        for entry in entries {
            let inner = case
                .and_then(|case| case["then"]["properties"].get(&entry.key))
                .or(schema["properties"].get(&entry.key));
            if inner.is_some_and(|inner| inner[NEEDS_V1] == true)
                && self.found.of_runbooks.len() < MAX_FINDINGS
            {
                self.found.of_runbooks.push((entry.key.clone(), entry.line));
            }
            match (inner, schema["properties"].as_object()) {
                (None, Some(known)) => self.report(entry.line, || {
                    let help =
                        suggest_nearest(&entry.key, known.keys().map(String::as_str).take(MAX_CANDIDATES));
                    (format!("the key {:?} means nothing here", entry.key), help)
                }),
                _ => self.visit(&entry.value, inner.unwrap_or(&schema["additionalProperties"])),
            }
            if let Some(first) = seen.insert(&entry.key, entry.line).filter(|first| *first >= node.line) {
                self.report(entry.line, || {
                    (format!("the key {:?} overrides the one on line {first}", entry.key), None)
                });
            }
        }
    }

    fn report(&mut self, line: usize, describe: impl FnOnce() -> (String, Option<String>)) {
        if self.found.faulty.len() < MAX_FINDINGS {
            let (message, help) = describe();
            self.found.faulty.push(Problem::new(self.file, Some(line), message).help(help));
        }
    }
}

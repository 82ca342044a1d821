//! Reads the `outputs` of a task or a package, and a package's `health`.

use std::collections::BTreeMap;

use super::reader::Reader;
use crate::operation::{HealthRule, HealthRules, OutputSpec};
use crate::yaml::{Content, Node};

pub(super) fn outputs(reader: &mut Reader, parent: &Node) -> Vec<OutputSpec> {
    let Some(map @ Node { content: Content::Map(entries), .. }) = reader.map(parent, "outputs") else {
        return Vec::new();
    };
    let output = |entry: &crate::yaml::MapEntry| {
        let key = entry.key.clone();
        if !matches!(entry.value.content, Content::Map(_)) {
            return Some(OutputSpec { value: reader.expression(map, &key)?, key, is_secret: false });
        }
        reader.required_text(&entry.value, "value", &format!("output {key:?}"))?;
        let is_secret = reader.flag(&entry.value, "secret") == Some(true);
        Some(OutputSpec { key, value: reader.expression(&entry.value, "value")?, is_secret })
    };
    entries.iter().filter_map(output).collect()
}

pub(super) fn health(reader: &mut Reader, root: &Node) -> HealthRules {
    const WHAT: &str = "a health rule";
    let mut lines = BTreeMap::new();
    let rules = reader.list(root, "health").iter().filter_map(|node| {
        reader.is_map(node, WHAT).then_some(())?;
        let group = reader.text(node, "group").map_or("", |(group, _)| group);
        let (kind, _) = reader.required_text(node, "kind", WHAT)?;
        if group.contains('/') {
            reader.error(node.line, "give the group without its version, as in example.org", None);
        }
        if let Some(first) = lines.insert((group, kind), node.line) {
            reader.error(node.line, format!("{kind} already has the health rule on line {first}"), None);
        }
        reader.required_text(node, "ready", WHAT)?;
        let failed = reader.expression(node, "failed");
        Some(HealthRule {
            group: group.into(),
            kind: kind.into(),
            ready: reader.expression(node, "ready")?,
            failed,
        })
    });
    rules.collect()
}

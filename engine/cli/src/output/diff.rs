//! Unified diffs.

use std::time::Duration;

use console::style;
use phaseline_plans::yaml;
use serde_json::Value;
use similar::{ChangeTag, TextDiff};

use super::text::clean;

pub fn of_texts(old: &str, new: &str) -> String {
    let diff = TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(old, new);
    let mut text = String::new();
    for (index, hunk) in diff.grouped_ops(3).iter().enumerate() {
        text.extend((index > 0).then(|| format!("{}\n", style("  ...").dim())));
        for change in hunk.iter().flat_map(|operation| diff.iter_changes(operation)) {
            let line = style(format!("{} {}", change.tag(), clean(change.value().trim_end_matches('\n'))));
            text += &format!(
                "{}\n",
                match change.tag() {
                    ChangeTag::Delete => line.red(),
                    ChangeTag::Insert => line.green(),
                    ChangeTag::Equal => line,
                }
            );
        }
    }
    text
}

pub fn of_objects(old: &Option<Value>, new: &Option<Value>) -> String {
    let [old, new] = [old, new].map(|object| object.as_ref().map(yaml::to_string).unwrap_or_default());
    of_texts(&old, &new)
}

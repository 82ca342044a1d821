//! Holds a package to the keys of its dialect.

use super::CustomKinds;
use super::reader::Reader;
use crate::operator::RUNBOOK_KINDS;
use crate::package::{API_GROUP, API_VERSION, Dialect};
use crate::schema::odd_keys;
use crate::yaml::Node;

pub(super) fn how_to_turn_on_runbooks() -> Option<String> {
    Some(format!("put `apiVersion: {API_VERSION}` at the top of operator.yaml"))
}

/// KUDO's dialect passes over unknown keys, since published packages have them. But a guard that is passed
/// over would do harm, so it refuses the keys of a runbook.
pub(super) fn check_keys(reader: &mut Reader, root: &Node, dialect: Dialect, kinds: &dyn CustomKinds) {
    let version = root.get("apiVersion").and_then(|node| Some((node.text()?, node.line)));
    if let Some((version, line)) = version.filter(|(it, _)| it.starts_with(API_GROUP) && *it != API_VERSION) {
        let help = format!("this release reads {API_VERSION}");
        return reader.error(line, format!("the apiVersion {version:?} is not known"), Some(help));
    }
    let is_custom = |kind: &str| RUNBOOK_KINDS.contains(&kind) && kinds.names().contains(&kind);
    let odd = odd_keys(reader.file, root, &is_custom);
    match dialect {
        Dialect::V1 => {
            for problem in odd.faulty {
                reader.report(problem);
            }
        }
        Dialect::Helm => {}
        Dialect::Kudo => {
            for (key, line) in odd.of_runbooks {
                let message = format!("the key {key:?} would be ignored in KUDO's format");
                reader.error(line, message, how_to_turn_on_runbooks());
            }
        }
    }
}

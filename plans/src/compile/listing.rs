//! Reads a package's name, its versions, and what it declares about other versions and packages.

use super::reader::Reader;
use crate::names::is_label_value;
use crate::package::OPERATOR_FILE;
use crate::problem::Problem;
use crate::version::{Declarations, Listing, Range, Relation, Version};
use crate::yaml::Node;

/// Reads a listing from an `operator.yaml` or from an entry of an index. `identity` has the name and the
/// versions, and `declarations` has the edges and relations. In an `operator.yaml`, both are the root.
pub fn listing(identity: &Node, declarations: Option<&Node>) -> Result<Listing, Problem> {
    let mut reader = Reader::new(OPERATOR_FILE);
    let listing = read(&mut reader, identity, declarations);
    if let Some(problem) = reader.finish().into_iter().next() {
        return Err(problem);
    }
    listing.ok_or_else(|| Problem::new(OPERATOR_FILE, Some(identity.line), "this names no package"))
}

pub(super) fn read(reader: &mut Reader, root: &Node, declarations: Option<&Node>) -> Option<Listing> {
    let name = reader.required_text(root, "name", "the package").map(|(name, line)| {
        if !is_label_value(name) {
            reader.error(
                line,
                "the name goes into a label: use up to 63 letters, digits, '-', '_' and '.'",
                None,
            );
        }
        name.to_owned()
    });
    // The first packages called it `version`.
    let key = if root.get("operatorVersion").is_none() && root.get("version").is_some() {
        "version"
    } else {
        "operatorVersion"
    };
    let version =
        reader.required_text(root, key, "the package").and_then(|found| semantic(reader, key, found));
    let app_version = reader.text(root, "appVersion").map(|(text, _)| Version::new(text));
    let declares = declarations.map(|node| declared(reader, node)).unwrap_or_default();
    Some(Listing { name: name?, version: version?, app_version, declares })
}

fn declared(reader: &mut Reader, root: &Node) -> Declarations {
    let [channels, skips] = ["channels", "skips"].map(|key| {
        reader.list(root, key).iter().filter_map(|item| reader.scalar(item, key)).collect::<Vec<_>>()
    });
    Declarations {
        channels: channels.into_iter().map(|(channel, _)| channel.to_owned()).collect(),
        replaces: reader.text(root, "replaces").and_then(|found| semantic(reader, "replaces", found)),
        skips: skips.into_iter().filter_map(|found| semantic(reader, "skips", found)).collect(),
        skip_range: range(reader, root, "skipRange"),
        requires: relations(reader, root, "requires"),
        conflicts: relations(reader, root, "conflicts"),
        is_chart: false,
    }
}

fn relations(reader: &mut Reader, root: &Node, key: &str) -> Vec<Relation> {
    let what = format!("an item of `{key}`");
    let relations = reader.list(root, key).iter().filter_map(|item| {
        reader.is_map(item, &what).then_some(())?;
        let version = range(reader, item, "version");
        Some(Relation { package: reader.required_text(item, "package", &what)?.0.to_owned(), version })
    });
    relations.collect()
}

pub(super) fn range(reader: &mut Reader, parent: &Node, key: &str) -> Option<Range> {
    let (text, line) = reader.text(parent, key)?;
    Range::parse(text).map_err(|why| reader.error(line, format!("{key}: {why}"), None)).ok()
}

pub(super) fn semantic(reader: &mut Reader, key: &str, (text, line): (&str, usize)) -> Option<Version> {
    let version = Version::new(text);
    if version.semver().is_none() {
        reader.error(line, format!("{key} {text:?} is not a version"), Some("write it as 1.2.3".into()));
        return None;
    }
    Some(version)
}

//! Rewrites a schema that was written for Helm into one that our library takes in the same sense, with no network.

use std::collections::BTreeSet;

use regex::RegexBuilder;
use serde_json::{Map, Value};

use super::cost::Allowance;
use crate::go_regex;

/// The keys below these keywords are names, and not further keywords.
const NAMING: [&str; 6] =
    ["properties", "patternProperties", "definitions", "$defs", "dependencies", "dependentSchemas"];
/// What stands below these keywords is data.
const DATA: [&str; 4] = ["const", "default", "enum", "examples"];
/// A branch that accepts everything would make these keywords refuse good values.
const NEEDING_EXACT_BRANCHES: [&str; 3] = ["oneOf", "not", "if"];

/// Gives a warning for each kind of check that had to be left out.
pub(super) fn for_the_library(
    schema: &mut Value,
    allowance: &Allowance,
) -> Result<BTreeSet<&'static str>, String> {
    let mut own_ids = BTreeSet::new();
    collect_ids(schema, &mut own_ids);
    let mut adapter = Adapter { own_ids, allowance, gaps: BTreeSet::new() };
    adapter.adapt(schema)?;
    Ok(adapter.gaps)
}

fn collect_ids(schema: &Value, ids: &mut BTreeSet<String>) {
    if let Some(id) = schema["$id"].as_str() {
        ids.insert(without_fragment(id).to_owned());
    }
    for inner in super::cost::members(schema) {
        collect_ids(inner, ids);
    }
}

fn without_fragment(url: &str) -> &str {
    url.split_once('#').map_or(url, |(before, _)| before)
}

struct Adapter<'a> {
    own_ids: BTreeSet<String>,
    allowance: &'a Allowance,
    gaps: BTreeSet<&'static str>,
}

impl Adapter<'_> {
    /// Adapts a schema or a list of them. Tells whether any check in it was left out.
    fn adapt(&mut self, schema: &mut Value) -> Result<bool, String> {
        let keywords = match schema {
            Value::Object(keywords) => keywords,
            Value::Array(schemas) => return self.adapt_each(schemas.iter_mut()),
            _ => return Ok(false),
        };
        let mut has_a_gap = self.drop_remote_reference(keywords) | self.translate_patterns(keywords)?;
        let mut inexact = Vec::new();
        for (keyword, inner) in keywords.iter_mut().filter(|(keyword, _)| !DATA.contains(&keyword.as_str())) {
            let has_an_inner_gap = match inner {
                Value::Object(named) if NAMING.contains(&keyword.as_str()) => {
                    self.adapt_each(named.values_mut())?
                }
                inner => self.adapt(inner)?,
            };
            has_a_gap |= has_an_inner_gap;
            if has_an_inner_gap && NEEDING_EXACT_BRANCHES.contains(&keyword.as_str()) {
                inexact.push(keyword.clone());
            }
        }
        keywords.retain(|keyword, _| !inexact.contains(keyword));
        Ok(has_a_gap)
    }

    fn adapt_each<'v>(&mut self, mut schemas: impl Iterator<Item = &'v mut Value>) -> Result<bool, String> {
        schemas.try_fold(false, |has_a_gap, schema| Ok(has_a_gap | self.adapt(schema)?))
    }

    fn drop_remote_reference(&mut self, keywords: &mut Map<String, Value>) -> bool {
        let url = keywords.get("$ref").and_then(Value::as_str).unwrap_or_default();
        let is_absolute = ["http://", "https://", "urn:"].iter().any(|scheme| url.starts_with(scheme));
        let is_remote = is_absolute && !self.own_ids.contains(without_fragment(url));
        if is_remote {
            keywords.remove("$ref");
            self.gaps
                .insert("refers to schemas on the web. They are not fetched, so those parts are not checked");
        }
        is_remote
    }

    /// Helm reads a pattern as Go does. Tells whether one was left out.
    fn translate_patterns(&mut self, keywords: &mut Map<String, Value>) -> Result<bool, String> {
        if let Some(Value::Object(by_pattern)) = keywords.get_mut("patternProperties") {
            for (pattern, schema) in std::mem::take(by_pattern) {
                by_pattern.insert(self.translate(&pattern)?.unwrap_or(pattern), schema);
            }
        }
        let Some(Value::String(pattern)) = keywords.get_mut("pattern") else { return Ok(false) };
        if let Some(translated) = self.translate(pattern)? {
            *pattern = translated;
            return Ok(false);
        }
        keywords.remove("pattern");
        self.gaps.insert("has a pattern that is too large or not valid, so that pattern is not checked");
        Ok(true)
    }

    /// It is `None` if the pattern does not compile. Its size shows only by trying it with a growing limit.
    fn translate(&self, pattern: &str) -> Result<Option<String>, String> {
        let translated = go_regex::translate(pattern).unwrap_or_else(|| pattern.to_owned());
        for limit in [16 << 10, 256 << 10, 4 << 20] {
            self.allowance.spend_on_a_pattern(limit + translated.len())?;
            match RegexBuilder::new(&translated).size_limit(limit).build() {
                Ok(_) => return Ok(Some(translated)),
                Err(regex::Error::CompiledTooBig(_)) => {}
                Err(_) => break,
            }
        }
        Ok(None)
    }
}

//! Refuses schemas that would take too long to compile or to apply. The library has no limits of its own.

use percent_encoding::percent_decode_str;
use serde_json::Value;

use crate::memory::Budget;

/// Compiling takes time by the square of a schema's objects.
const MAX_OBJECTS_IN_ONE: usize = 20_000;
const MAX_OBJECTS: usize = 60_000;
const MAX_PATTERN_MEBIBYTES: usize = 48;
/// A step applies one part of a schema to one value. References can multiply them at every level.
const MAX_STEPS: usize = 300_000;
const MAX_DEPTH: usize = 400;

/// What the schemas of a chart and its subcharts have spent together.
pub(super) struct Allowance {
    objects: usize,
    patterns: Budget,
    steps: usize,
}

impl Default for Allowance {
    fn default() -> Self {
        Self { objects: 0, patterns: Budget::of_mebibytes(MAX_PATTERN_MEBIBYTES), steps: 0 }
    }
}

impl Allowance {
    pub fn spend_on_text(&mut self, text: &str) -> Result<(), String> {
        let objects = memchr::memchr_iter(b'{', text.as_bytes()).count();
        self.objects += objects;
        if objects > MAX_OBJECTS_IN_ONE || self.objects > MAX_OBJECTS {
            return Err(format!(
                "a schema may have {MAX_OBJECTS_IN_ONE} objects at most, and all of a chart's {MAX_OBJECTS}"
            ));
        }
        Ok(())
    }

    pub fn spend_on_a_pattern(&self, bytes: usize) -> Result<(), String> {
        if self.patterns.spend(bytes) {
            return Ok(());
        }
        Err(format!(
            "the patterns of the schemas are too large: over {MAX_PATTERN_MEBIBYTES} MiB once compiled"
        ))
    }

    /// Counts the steps that validation could take, as if it tried every branch.
    pub fn spend_on_validation(&mut self, schema: &Value, values: &Value) -> Result<(), String> {
        let mut walk = Walk { root: schema, named: Vec::new(), steps: &mut self.steps };
        walk.note_names(schema);
        walk.apply(schema, values, 0)
    }
}

/// The items of a list, or the values of a map.
pub(super) fn members(value: &Value) -> impl Iterator<Item = &Value> {
    let entries = value.as_object().into_iter().flat_map(|entries| entries.values());
    value.as_array().into_iter().flatten().chain(entries)
}

struct Walk<'a> {
    root: &'a Value,
    /// The parts that have an `$id` or an anchor, each with that name.
    named: Vec<(&'a str, &'a Value)>,
    steps: &'a mut usize,
}

impl<'a> Walk<'a> {
    fn note_names(&mut self, schema: &'a Value) {
        for keyword in ["$id", "id", "$anchor", "$dynamicAnchor"] {
            self.named.extend(schema[keyword].as_str().map(|name| (name.trim_matches('#'), schema)));
        }
        for inner in members(schema) {
            self.note_names(inner);
        }
    }

    /// What a reference leads to, as nearly as can be told without resolving addresses.
    fn target(&self, reference: &str) -> Option<&'a Value> {
        let (address, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        let fragment = percent_decode_str(fragment).decode_utf8_lossy();
        if !fragment.is_empty() && !fragment.starts_with('/') {
            return self.named.iter().find(|(name, _)| *name == fragment).map(|(_, part)| *part);
        }
        let named = self.named.iter().filter(|(name, _)| name.ends_with(address)).map(|(_, part)| *part);
        let mut documents =
            address.is_empty().then_some(self.root).into_iter().chain(named).chain([self.root]);
        documents.find_map(|document| document.pointer(&fragment))
    }

    fn apply(&mut self, schema: &'a Value, value: &Value, depth: usize) -> Result<(), String> {
        *self.steps += 1;
        if *self.steps > MAX_STEPS {
            return Err(format!("checking the values against the schemas takes more than {MAX_STEPS} steps"));
        }
        if depth > MAX_DEPTH {
            return Err(format!("the references of the schema nest more than {MAX_DEPTH} deep"));
        }
        for (keyword, inner) in schema.as_object().into_iter().flatten() {
            for (part, value) in self.applications(keyword, inner, schema, value) {
                self.apply(part, value, depth + 1)?;
            }
        }
        Ok(())
    }

    /// The parts of the schema that one keyword applies, each with the value to which it applies.
    fn applications<'v>(
        &self,
        keyword: &str,
        inner: &'a Value,
        schema: &Value,
        value: &'v Value,
    ) -> Vec<(&'a Value, &'v Value)> {
        let entries = value.as_object().into_iter().flatten();
        let items = value.as_array().into_iter().flatten();
        match keyword {
            "$ref" | "$dynamicRef" | "$recursiveRef" => {
                Vec::from_iter(inner.as_str().and_then(|it| self.target(it)).map(|part| (part, value)))
            }
            "not" | "if" | "then" | "else" => vec![(inner, value)],
            "allOf" | "anyOf" | "oneOf" | "dependencies" | "dependentSchemas" => {
                members(inner).map(|part| (part, value)).collect()
            }
            "properties" => entries.filter_map(|(key, value)| Some((inner.get(key)?, value))).collect(),
            "patternProperties" => {
                let pairs = entries.flat_map(|(_, value)| members(inner).map(move |part| (part, value)));
                pairs.take(MAX_STEPS).collect()
            }
            "additionalProperties" | "unevaluatedProperties" => {
                let others = entries.filter(|(key, _)| schema["properties"].get(key).is_none());
                others.map(|(_, value)| (inner, value)).collect()
            }
            "items" | "prefixItems" if inner.is_array() => members(inner).zip(items).collect(),
            "items" | "additionalItems" | "unevaluatedItems" | "contains" => {
                items.map(|item| (inner, item)).collect()
            }
            _ => Vec::new(),
        }
    }
}

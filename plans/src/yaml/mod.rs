//! YAML as Kubernetes reads and writes it: version 1.1, in go-yaml's dialect.
//!
//! We take parser events rather than a serde data model, because three things that serde hides
//! matter here: whether a scalar was quoted, how a number was spelt, and the line of every node.

mod fault;
mod read;
mod scalar;
mod tree;
mod write;

pub(crate) use fault::not_a_map;
pub(crate) use read::{Document, parse_all, parse_as_json, parse_first};
pub use read::{parse, parse_within};
pub(crate) use scalar::is_ambiguous;
use serde_json::Value;
pub use write::{to_ascii, to_string};

/// A parsed value and the line on which it starts.
#[derive(Clone, Debug)]
pub struct Node {
    pub line: usize,
    pub content: Content,
}

#[derive(Clone, Debug)]
pub enum Content {
    /// `text` is the scalar as written, and `value` what YAML 1.1 makes of it.
    Scalar {
        text: String,
        value: Value,
        /// It begins with a `!` that is none of YAML's standard tags, and that is no part of `text`.
        has_own_tag: bool,
    },
    List(Vec<Node>),
    /// In file order, repeated keys included.
    Map(Vec<MapEntry>),
}

#[derive(Clone, Debug)]
pub struct MapEntry {
    /// The key as written, so that a parameter may be called `on` or `N`.
    pub key: String,
    /// The key as Kubernetes sees it, where that differs.
    resolved: Option<String>,
    pub line: usize,
    pub value: Node,
}

impl Node {
    pub fn is_null(&self) -> bool {
        matches!(self.content, Content::Scalar { value: Value::Null, .. })
    }

    /// The value of `key`, unless it is absent or null. The last of repeated keys wins.
    pub fn get(&self, key: &str) -> Option<&Node> {
        let Content::Map(entries) = &self.content else { return None };
        entries.iter().rfind(|entry| entry.key == key).map(|entry| &entry.value).filter(|v| !v.is_null())
    }

    /// A scalar as it was written.
    pub fn text(&self) -> Option<&str> {
        match &self.content {
            Content::Scalar { text, .. } => Some(text),
            Content::List(_) | Content::Map(_) => None,
        }
    }

    /// The string that this node gives a parameter. Numbers keep their spelling; booleans
    /// become `true` or `false`, which is what templates compare them with.
    pub fn to_parameter(&self) -> String {
        match &self.content {
            Content::Scalar { value: Value::Null, .. } => String::new(),
            Content::Scalar { value: Value::Bool(flag), .. } => flag.to_string(),
            Content::Scalar { text, .. } => text.clone(),
            Content::List(_) | Content::Map(_) => to_string(&self.clone().into_json()),
        }
    }

    pub fn into_json(self) -> Value {
        match self.content {
            Content::Scalar { value, .. } => value,
            Content::List(items) => items.into_iter().map(Node::into_json).collect(),
            Content::Map(entries) => {
                entries.into_iter().map(|e| (e.resolved.unwrap_or(e.key), e.value.into_json())).collect()
            }
        }
    }
}

/// Gives every number the type that Go gives it when it reads a document without a schema.
pub(crate) fn make_numbers_floats(value: &mut Value) {
    match value {
        Value::Number(number) => *value = number.as_f64().into(),
        Value::Array(items) => items.iter_mut().for_each(make_numbers_floats),
        Value::Object(entries) => entries.values_mut().for_each(make_numbers_floats),
        Value::Null | Value::Bool(_) | Value::String(_) => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::memory::Budget;

    fn json_of(text: &str) -> Value {
        let json = parse(text).unwrap().into_json();
        let documents = parse_as_json(text, &Budget::default(), usize::MAX).unwrap();
        let direct = documents.into_iter().map(|document| document.root).find(|root| !root.is_null());
        assert_eq!(direct.unwrap_or_default(), json);
        json
    }

    #[test]
    fn a_character_may_lie_across_two_pieces_of_the_input() {
        for padding in 4080..4100 {
            let text = format!("{}😀é", "x".repeat(padding));
            assert_eq!(json_of(&text), json!(text));
        }
    }

    #[test]
    fn binary_is_decoded_for_charts_alone() {
        assert_eq!(parse_as_json("!!binary aGk=", &Budget::default(), 1).unwrap()[0].root, "hi");
        assert_eq!(parse("!!binary aGk=").unwrap().into_json(), "aGk=");
    }

    #[test]
    fn plain_scalars_follow_yaml_1_1_and_quoted_ones_stay_text() {
        assert_eq!(
            json_of("[0755, yes, Off, '0755', \"yes\", !!str 12, 1_000, 0x1F, -0b11, 1.0, 1.5, 1e3, ~, 08]"),
            json!([493, true, false, "0755", "yes", "12", 1000, 31, -3, 1, 1.5, 1000, null, 8])
        );
        assert_eq!(
            json_of("[1.2.3, 12:30, 2001-01-01, 1Gi, +, .inf, 0x, --1, infinity]"),
            json!(["1.2.3", "12:30", "2001-01-01", "1Gi", "+", ".inf", "0x", "--1", "infinity"])
        );
    }

    #[test]
    fn keys_resolve_for_kubernetes_and_keep_their_spelling_for_us() {
        assert_eq!(json_of("{on: 1, 80: 2}"), json!({"true": 1, "80": 2}));
        assert_eq!(parse("on: 1.10").unwrap().get("on").unwrap().to_parameter(), "1.10");
    }

    #[test]
    fn anchors_and_merge_keys_expand() {
        assert_eq!(
            json_of("a: &a {p: 1, q: 1}\nb: &b {p: 2, r: 2}\nc: {<<: [*a, *b], q: 3}")["c"],
            json!({"p": 1, "q": 3, "r": 2})
        );
    }

    #[test]
    fn markers_a_bom_and_a_missing_last_newline_change_nothing() {
        for text in ["\u{feff}a: 1\r\n", "---\na: 1\n...\n", "# c\n---\na: 1\n---\n", "---\n---\na: 1"] {
            assert_eq!(json_of(text), json!({"a": 1}), "{text:?}");
        }
        for (text, a) in [
            ("a: |\n  é", "é"),
            ("a: |\n  x\n  ", "x\n"),
            ("a: |\n  x\n   ", "x\n "),
            ("a: >\n  x\n# c", "x\n"),
        ] {
            assert_eq!(json_of(text), json!({"a": a}), "{text:?}");
        }
        assert_eq!(json_of(""), Value::Null);
    }

    #[test]
    fn faults_name_their_line() {
        assert_eq!(parse("a: 1\nb: [1\nc: 2").unwrap_err().line, 3);
        assert_eq!(parse("a: 1\n---\nb: 2").unwrap_err().line, 3);
        assert_eq!(parse("a: 1\nb: *gone").unwrap_err().line, 2);
        assert_eq!(parse("a: 1\nb: \u{1}").unwrap_err().line, 2);
        assert!(parse("a:\n\tb: 1").unwrap_err().message.contains("tab"));
        assert!(parse("```yaml\na: 1\n```").unwrap_err().message.contains("Markdown"));
        for (text, line) in [("a:\u{a0}1\nb: 2", 1), ("a: 1\nb:\u{a0}2\nc: 3", 2), ("a: 1\nb:\u{a0}2", 2)] {
            let error = parse(text).unwrap_err();
            assert!(error.line == line && error.message.contains("no-break space"), "{text:?}: {error}");
        }
        assert!(not_a_map("a:\u{a0}1", 1).message.contains("no-break space"));
    }

    #[test]
    fn alias_floods_and_deep_nesting_are_refused() {
        let mut flood = String::from("a0: &a0 [x, x, x, x, x, x, x, x]\n");
        let mut tower = String::from("a0: &a0 [x]\n");
        for n in 1..200 {
            let below = format!("*a{},", n - 1);
            flood += &format!("a{n}: &a{n} [{}]\n", below.repeat(8));
            tower += &format!("a{n}: &a{n} [{below}]\n");
        }
        assert!(parse(&flood).unwrap_err().message.contains("too large"));
        assert!(parse(&tower).unwrap_err().message.contains("levels deep"));
        assert!(parse(&"[".repeat(100_000)).unwrap_err().message.contains("levels deep"));
    }

    #[test]
    fn writing_matches_go() {
        let value =
            json!({"b10": "yes", "b9": ["1", 2, null, "12:30"], "a": {"t": "x\ny\n", "e": ""}, "c": {}});
        let text = "a:\n  e: \"\"\n  t: |\n    x\n    y\nb9:\n- \"1\"\n- 2\n- null\n- \"12:30\"\nb10: \"yes\"\nc: {}\n";
        assert_eq!(to_string(&value), text);
        assert_eq!(json_of(text), value);
        assert_eq!(to_string(&json!("plain")), "plain\n");
    }
}

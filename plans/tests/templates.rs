//! Template functions against Go's own output, and the parsers against arbitrary text.

use phaseline_plans::template::{Occasion, Seed, Template, from_json};
use phaseline_plans::yaml;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

fn render(source: &str) -> Option<String> {
    Some(Template::parse(source).ok()?.render(&from_json(&json!({"A": [1]})), Occasion::default()).ok()?.text)
}

/// Each row is a template and what Go's text/template and sprig print for it, or null where they fail.
#[test]
fn functions_match_go() {
    let rows: Vec<(String, Option<String>)> =
        serde_json::from_str(include_str!("data/functions.json")).unwrap();
    for (source, expected) in rows {
        assert_eq!(render(&source), expected, "{source}");
    }
}

/// sprig 3 reads these as octal and hexadecimal. KUDO had sprig 2.
#[test]
fn strings_are_read_in_base_ten() {
    assert_eq!(render(r#"{{ int "010" }} {{ int "0x10" }}"#).unwrap(), "10 0");
}

fn soup(pieces: &'static [&'static str]) -> impl Strategy<Value = String> {
    prop::collection::vec(prop::sample::select(pieces), 0..14).prop_map(|pieces| pieces.concat())
}

const TEMPLATE_PIECES: &[&str] = &[
    "{{",
    "{{",
    "}}",
    "}}",
    "{{-",
    "-}}",
    "{",
    " ",
    "\n",
    "if ",
    "else ",
    "end",
    "range ",
    "with ",
    "define ",
    "template ",
    "block ",
    "break",
    "\"a\"",
    "\"",
    "`",
    "'",
    "(",
    ")",
    "|",
    ".A",
    ".",
    "$x",
    ":=",
    ",",
    "1",
    "-",
    "é",
    "/*",
    "*/",
    "list ",
    "{{ if . }}",
    "{{ end }}",
    "{{ else }}",
];
const YAML_PIECES: &[&str] = &[
    "a", "é", ": ", ":", "- ", "-", "\n", "\n", "\r", " ", "  ", "\t", "|", ">", "+", "1", "0", "[", "]",
    "{", "}", ",", "\"", "'", "\\", "\\u", "\\x", "d800", "&a ", "*a", "!", "!!", "<", "%", "%YAML ",
    "%TAG ", "%C3", "#", "?", "---", "...", "<<", "\u{85}", "\u{2028}", "\u{feff}", "\0",
];

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_template_parses_or_names_one_of_its_lines(source in soup(TEMPLATE_PIECES)) {
        let errors = Template::parse(&source).and_then(|template| template.render(&from_json(&json!({})), Occasion::default()).map_err(|e| vec![e]));
        for error in errors.err().unwrap_or_default() {
            prop_assert!((1..=source.lines().count() + 1).contains(&error.line), "{error}");
        }
    }

    #[test]
    fn yaml_parses_or_names_one_of_its_lines(text in soup(YAML_PIECES)) {
        if let Err(error) = yaml::parse(&text) {
            prop_assert!((1..=text.split(['\n', '\r', '\u{85}', '\u{2028}']).count()).contains(&error.line), "{error}");
        }
    }

    #[test]
    fn written_yaml_reads_back(key in soup(YAML_PIECES), text in soup(YAML_PIECES)) {
        prop_assume!(key != "<<");
        let value: Value = json!({key: [text]});
        prop_assert_eq!(yaml::parse(&yaml::to_string(&value)).map(yaml::Node::into_json), Ok(value));
    }
}

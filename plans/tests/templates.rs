//! Template functions against Go's own output, and the parsers against arbitrary text.

use std::time::Duration;

use phaseline_plans::template::{RenderContext, Seed, Template, from_json};
use phaseline_plans::time::Time;
use phaseline_plans::yaml;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

fn render(source: &str) -> Option<String> {
    Some(
        Template::parse(source)
            .ok()?
            .render(&from_json(&json!({"A": [1]})), RenderContext::default())
            .ok()?
            .text,
    )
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

fn for_instance(secret: &str, days: u64, source: &str) -> String {
    let born = Time::default() + Duration::from_secs(1_700_000_000);
    let context = RenderContext {
        seed: Seed::new(secret.into(), born),
        file: "a.yaml".into(),
        now: born + Duration::from_secs(days * 86_400),
    };
    Template::parse(source).unwrap().render(&from_json(&json!({})), context).unwrap().text
}

/// If this changes, an upgrade of Phaseline changes the passwords of running databases.
#[test]
fn random_values_are_pinned() {
    let calls = [
        "randAlphaNum 12",
        "randAlpha 12",
        "randNumeric 12",
        "randAscii 12",
        "uuidv4",
        r#"shuffle "abcdefgh""#,
        r#"encryptAES "key" "text""#,
    ];
    let keys = ["rsa", "ecdsa"].map(|kind| format!("genPrivateKey {kind:?} | sha256sum"));
    let calls = calls.into_iter().chain(keys.iter().map(String::as_str));
    insta::assert_snapshot!(for_instance(
        "s",
        0,
        &calls.map(|call| format!("{call}: {{{{ {call} }}}}\n")).collect::<String>()
    ));
}

#[test]
fn a_random_value_belongs_to_its_instance_and_its_place() {
    let line = "password: {{ randAlphaNum 20 }}\n";
    let first = for_instance("s", 0, line);
    assert_eq!(for_instance("s", 900, line), first);
    assert_ne!(for_instance("t", 0, line), first);
    let later = for_instance("s", 0, &format!("token: {{{{ randAlphaNum 20 }}}}\n\n  {line}"));
    assert!(
        later.ends_with(&first) && later.matches(first["password: ".len()..].trim()).count() == 1,
        "{later}"
    );
    let turns = for_instance("s", 0, "{{ range until 50 }}{{ randAlpha 9 }} {{ end }}");
    assert_eq!(std::collections::BTreeSet::from_iter(turns.split_whitespace()).len(), 50);
}

#[test]
fn now_is_when_the_run_started() {
    assert_eq!(for_instance("s", 1, r#"{{ now | date "2006-01-02 15:04" }}"#), "2023-11-15 22:13");
}

#[test]
#[ignore = "needs openssl"]
fn openssl_accepts_the_certificates_and_they_renew_at_half_life() {
    let source = r#"{{ $ca := genCA "ca" 365 }}{{ $it := genSignedCert "db" (list "10.0.0.1") (list "db.example") 100 $ca }}
        {{- $ca.Cert }}|{{ $it.Cert }}|{{ $it.Key }}|{{ genPrivateKey "ecdsa" }}"#;
    let folder = tempfile::tempdir().unwrap();
    let text = for_instance("s", 0, source);
    for (name, pem) in ["ca", "cert", "key", "ecdsa"].into_iter().zip(text.split('|')) {
        std::fs::write(folder.path().join(name), pem).unwrap();
    }
    let openssl = |line: &str| {
        let ran = std::process::Command::new("openssl")
            .args(line.split(' '))
            .current_dir(&folder)
            .output()
            .unwrap();
        assert!(ran.status.success(), "{line}: {}", String::from_utf8_lossy(&ran.stderr));
        ran.stdout
    };
    openssl(
        "verify -attime 1700001000 -CAfile ca -purpose sslserver -verify_hostname db.example -verify_ip 10.0.0.1 cert",
    );
    assert_eq!(openssl("x509 -in cert -noout -pubkey"), openssl("pkey -in key -pubout"));
    openssl("pkey -in ecdsa -check -noout");
    let same = |days| {
        Vec::from_iter(for_instance("s", days, source).split('|').zip(text.split('|')).map(|(a, b)| a == b))
    };
    assert_eq!([same(49), same(51)], [[true; 4], [true, false, true, true]]);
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
        let errors = Template::parse(&source).and_then(|template| template.render(&from_json(&json!({})), RenderContext::default()).map_err(|e| vec![e]));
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

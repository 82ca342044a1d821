//! The corpus has awkward expressions, with what Go makes of each under KUDO and under Helm.

use phaseline_plans::template::{RenderContext, Template, value};
use serde_json::Value;

fn cases(file: &str) -> (Value, Vec<(String, Option<String>)>) {
    let path = format!("{}/../../shared/corpus/expected/{file}", env!("CARGO_MANIFEST_DIR"));
    let root: Value = serde_json::from_str(&std::fs::read_to_string(path).expect("the corpus")).unwrap();
    let case = |case: &Value| {
        (case["template"].as_str().unwrap().to_owned(), case["result"].as_str().map(str::to_owned))
    };
    (root["data"].clone(), root["cases"].as_array().unwrap().iter().map(case).collect())
}

/// The templates that give another result than in Go, each with ours.
fn differences(
    cases: Vec<(String, Option<String>)>,
    render: impl Fn(&str) -> Option<String>,
) -> Vec<(String, Option<String>)> {
    assert!(cases.len() >= 90);
    let ours = cases.into_iter().map(|(template, expected)| (render(&template), template, expected));
    ours.filter(|(ours, _, expected)| ours != expected).map(|(ours, template, _)| (template, ours)).collect()
}

#[test]
#[ignore = "needs the corpus"]
fn charts_agree_with_helm() {
    assert_eq!(differences(cases("expressions-helm.json").1, |template| crate::text(template).ok()), []);
}

/// `docs/templates.md` gives the reason for each of the differences.
#[test]
#[ignore = "needs the corpus"]
fn packages_agree_with_kudo_apart_from_the_stated_differences() {
    let (data, cases) = cases("expressions-kudo.json");
    let render = |source: &str| {
        let data = value::convert(&data, value::Integers::Float);
        Some(Template::parse(source).ok()?.render(&data, RenderContext::default()).ok()?.text)
    };
    let found = differences(cases, render);
    let begins = |(template, ours): &(String, Option<String>)| {
        (template.split(" }}").next().unwrap().to_owned(), ours.clone())
    };
    let stated = [
        ("{{ trunc -2 \"hello\"", Some("lo hello el hel ello he...")),
        ("{{ until (add 1 2)", Some("[0 1 2]")),
        ("{{ b64dec \"aGk\"", None),
    ];
    let stated = stated.map(|(template, ours)| (template.to_owned(), ours.map(str::to_owned)));
    assert_eq!(Vec::from_iter(found.iter().map(begins)), stated);
}

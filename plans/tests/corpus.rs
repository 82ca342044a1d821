//! Published packages must render exactly as Go renders them.

use std::path::Path;
use std::sync::Arc;

use phaseline_plans::compile::{AnyKind, compile};
use phaseline_plans::names::InstanceId;
use phaseline_plans::package::Location;
use phaseline_plans::plan::Place;
use phaseline_plans::render::Renderer;
use phaseline_plans::spec::{Edit, Spec, Tree};
use phaseline_plans::version::{Range, Version};
use serde_json::{Value, json};

#[test]
#[ignore = "needs the corpus"]
fn every_rendering_matches_go() {
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/corpus");
    let mut compared = 0;
    for file in std::fs::read_dir(corpus.join("expected")).expect("the corpus is in ../shared/corpus") {
        let path = file.unwrap().path();
        let expected: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
        let Some(templates) = expected.get("templates").and_then(Value::as_object) else { continue };
        let case = path.file_stem().unwrap().to_str().unwrap();
        let folder = corpus.join("packages").join(case.trim_end_matches("-allon"));
        let operator = compile(&Location::open(&folder).unwrap().load().unwrap(), &AnyKind).unwrap();

        let id = InstanceId::new("default", "demo");
        let tree = Arc::new(Tree::leaf(Arc::new(operator)));
        let edit = Edit { set: serde_json::from_value(expected["set"].clone()).unwrap(), ..Edit::default() };
        let mut spec = Spec::next(&id, None, tree, &edit).unwrap();
        for (key, name) in spec.pipes.iter_mut() {
            *name = format!("pipe-{}", key.to_lowercase());
        }
        assert_eq!(json!(spec.settings().effective), expected["params"], "{case}");

        let renderer = Renderer::new(
            &id,
            &spec,
            Place { plan: "deploy", phase: "phase", step: "step", ..Place::default() },
        );
        assert_eq!(spec.operator().templates().count(), templates.len(), "{case}");
        for template in spec.operator().templates() {
            let name = spec.operator()[template].path.strip_prefix("templates/").unwrap();
            assert_eq!(renderer.text(template).unwrap().text, templates[name]["text"], "{case}: {name}");
            let objects: Value =
                renderer.documents(template).unwrap().into_iter().map(|(object, _)| object).collect();
            assert_eq!(objects, templates[name]["objects"], "{case}: {name}");
            compared += 1;
        }
    }
    println!("{compared} renderings match");
    assert!(compared > 100, "only {compared} renderings were found");
}

#[test]
#[ignore = "needs the corpus"]
fn ranges_agree_with_masterminds() {
    let table =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/corpus/expected/version-ranges.json");
    let cases: Vec<Value> =
        serde_json::from_slice(&std::fs::read(table).expect("the corpus is in ../shared/corpus")).unwrap();
    let differing = cases.iter().filter_map(|case| {
        let text = case["range"].as_str().unwrap();
        let version = case["version"].as_str().unwrap();
        let range = Range::parse(text);
        assert_eq!(range.is_err(), case["error"] == "invalid range", "{case}");
        (range.is_ok_and(|range| range.admits(&Version::new(version))) != case["matches"])
            .then_some((text, version))
    });
    // There, `~0.0.0` admits every version. Here it means what every other tilde range means.
    assert_eq!((differing.collect::<Vec<_>>(), cases.len()), (vec![("~0.0.0", "5.0.0")], 150));
}

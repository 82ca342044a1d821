//! One test for each of Helm's rules that a chart may rest on, and for each limit.

use phaseline_plans::chart::{Event, Release, Subject};
use phaseline_plans::names::InstanceId;
use phaseline_plans::template::{Lookup, Seed};
use serde_json::{Value, json};

use crate::{NOW, chart, render, text};

const SUBCHART: (&str, &str) = ("charts/sub/Chart.yaml", "{apiVersion: v2, name: sub, version: 1.0.0}");

fn objects(files: &[(&str, &str)], given: &str) -> Vec<Value> {
    render(files, given).unwrap().objects.into_iter().map(|manifest| manifest.object).collect()
}

#[test]
fn the_parents_definition_wins_and_a_blank_one_replaces_nothing() {
    let files = [
        SUBCHART,
        ("charts/sub/templates/_z.tpl", r#"{{ define "a" }}sub{{ end }}{{ define "b" }}sub{{ end }}"#),
        ("templates/_z.tpl", r#"{{ define "a" }}z{{ end }}"#),
        ("templates/_a.tpl", r#"{{ define "a" }}a{{ end }}{{ define "b" }} {{ end }}"#),
        ("charts/sub/templates/it.yaml", r#"{a: {{ include "a" . }}, b: {{ include "b" . }} }"#),
    ];
    assert_eq!(objects(&files, ""), [json!({"a": "a", "b": "sub"})]);
}

#[test]
fn a_change_to_the_values_shows_in_the_files_that_render_later() {
    let files = [
        SUBCHART,
        ("charts/sub/templates/it.yaml", r#"{{ $_ := set .Values "from" "sub" }}"#),
        ("templates/z.yaml", r#"{{ $_ := set .Values "from" "z" }}"#),
        ("templates/a.yaml", "seen: [{{ .Values.from }}, {{ .Values.sub.from }}]"),
    ];
    assert_eq!(objects(&files, ""), [json!({"seen": ["z", "sub"]})]);
}

#[test]
fn a_null_deletes_a_default_and_a_condition_turns_a_subchart_off() {
    let files = [
        (
            "Chart.yaml",
            "{name: app, version: 1.0.0, dependencies: [{name: sub, version: ^1, alias: db, condition: db.enabled}]}",
        ),
        ("values.yaml", "{a: 1, b: 2, global: {g: top}}"),
        ("templates/NOTES.txt", "{{ toJson .Values }}"),
        SUBCHART,
        ("charts/sub/values.yaml", "{enabled: true, global: {g: own, h: own}}"),
    ];
    let values = |given| serde_json::from_str::<Value>(&render(&files, given).unwrap().notes).unwrap();
    let db = json!({"enabled": true, "global": {"g": "top", "h": "own"}});
    assert_eq!(values("{a: null, c: null}"), json!({"b": 2, "c": null, "global": {"g": "top"}, "db": db}));
    assert_eq!(values("db: {enabled: false}")["db"], json!({"enabled": false}));
}

#[test]
fn nil_is_cut_from_a_file_and_from_tpl_but_not_from_include() {
    let template = r#"{{ define "a" }}{{ .no }}{{ end }}[{{ .no }}] {{ include "a" . | len }} {{ tpl "{{ .no }}" . | len }}"#;
    assert_eq!(text(template).unwrap(), "[] 10 0");
}

#[test]
fn what_tpl_defines_stays_its_own() {
    let template = r#"{{ define "a" }}outer{{ end }}{{ tpl `{{ define "a" }}inner{{ end }}{{ include "a" . }}` . }} {{ include "a" . }}"#;
    assert_eq!(text(template).unwrap(), "inner outer");
}

#[test]
fn files_are_read_by_name_and_by_pattern() {
    let notes = r#"{{ .Files.Get "conf/a.txt" }}|{{ .Files.Get "values.yaml" }}|{{ .Files.Lines "conf/b.txt" }}|
        {{- range $path, $_ := .Files.Glob "**.txt" }}{{ $path }} {{ end }}|{{ (.Files.Glob "conf/a*").AsSecrets }}"#;
    let files = [
        ("conf/a.txt", "a"),
        ("conf/b.txt", "1\n2\n"),
        ("values.yaml", "{}"),
        ("templates/NOTES.txt", notes),
    ];
    assert_eq!(render(&files, "").unwrap().notes, "a||[1 2]|conf/a.txt conf/b.txt |a.txt: YQ==");
}

#[test]
fn a_lookup_is_reported_and_then_finds_its_answer() {
    let chart = chart(&[("templates/NOTES.txt", r#"{{ (lookup "v1" "Secret" "ns" "s").data }}"#)]);
    let subject =
        Subject { id: &InstanceId::new("ns", "it"), values: &Default::default(), seed: &Seed::default() };
    let mut release = Release::offline(NOW);
    let first = chart.attempt(subject, &release);
    let question =
        Lookup { api_version: "v1".into(), kind: "Secret".into(), namespace: "ns".into(), name: "s".into() };
    assert_eq!(Vec::from_iter(&first.questions), [&question]);
    assert_eq!(first.outcome.unwrap().notes, "");
    release.answers.insert(question, json!({"data": "found"}));
    assert_eq!(chart.attempt(subject, &release).outcome.unwrap().notes, "found");
}

#[test]
fn hooks_go_by_weight_then_name_then_kind() {
    let hook = |kind: &str, name: &str, events: &str, weight: &str| {
        format!(
            "kind: {kind}\nmetadata: {{name: {name}, annotations: {{helm.sh/hook: '{events}', helm.sh/hook-weight: '{weight}'}}}}\n---\n"
        )
    };
    let all = [
        hook("Job", "b", "pre-install", "x"),
        hook("Job", "a", "post-install, Pre-Install", "0"),
        hook("Secret", "b", "pre-install", "0"),
        hook("Job", "z", "pre-install", "-1"),
        hook("Job", "dropped", "pre-install,crd-install", "0"),
    ];
    let rendering = render(&[("templates/hooks.yaml", &all.concat())], "").unwrap();
    let order = rendering
        .hooks_of(Event::PreInstall)
        .into_iter()
        .map(|it| format!("{} {}", it.manifest.object["kind"], it.name()));
    assert_eq!(Vec::from_iter(order), [r#""Job" z"#, r#""Job" a"#, r#""Secret" b"#, r#""Job" b"#]);
    assert!(rendering.objects.is_empty());
}

#[test]
fn an_error_names_the_file_the_line_and_the_calls() {
    let files = [
        SUBCHART,
        ("charts/sub/templates/_b.tpl", "{{ define \"inner\" }}\n\n{{ .Values.no.tag }}{{ end }}"),
        ("templates/_a.tpl", "{{ define \"outer\" }}\n{{ tpl `{{ include \"inner\" . }}` . }}{{ end }}"),
        ("templates/it.yaml", "a: 1\nb: 2\nc: 3\nd: {{ include \"outer\" . }}"),
    ];
    assert_eq!(
        render(&files, "").err().unwrap(),
        "charts/sub/templates/_b.tpl:3: cannot read .tag, because the value before it is nil \
         (in \"inner\" at charts/sub/templates/_b.tpl:3, called from line 1 of a text for tpl, \
         called from \"outer\" at templates/_a.tpl:2, called from templates/it.yaml:4)"
    );
    let broken = "{{ range until 3 }}\n# filler\n{{ end }}\na: 1\n---\nb: [\nc: d: e";
    assert!(
        render(&[("templates/it.yaml", broken)], "")
            .err()
            .unwrap()
            .starts_with("templates/it.yaml:7: once rendered")
    );
}

#[test]
fn each_charts_schema_checks_its_own_values_and_quotes_none() {
    let schema = r#"{"properties": {"port": {"type": "integer"}, "password": {"pattern": "^x"}}, "required": ["port"]}"#;
    let files = [SUBCHART, ("charts/sub/values.schema.json", schema), ("charts/sub/values.yaml", "port: 80")];
    assert!(render(&files, "sub: {port: 8080}").is_ok());
    let error = render(&files, "sub: {port: 1.5, password: s3cret}").err().unwrap();
    assert!(error.contains("the value sub.port does not fit") && error.contains("sub.password"), "{error}");
    assert!(!error.contains("s3cret"), "{error}");
    assert!(render(&files, "sub: {port: null}").err().unwrap().contains("'port'"));
}

#[test]
fn a_schema_reads_no_file_and_no_server() {
    for reference in ["https://example.org/schema.json", "file:///etc/passwd"] {
        let schema = json!({"properties": {"a": {"$ref": reference}}}).to_string();
        let warnings = render(&[("values.schema.json", &schema)], "a: 1").unwrap().warnings;
        assert!(warnings[0].contains("not fetched"), "{warnings:?}");
    }
}

#[test]
fn a_schema_accepts_and_refuses_what_it_does_in_helm() {
    let remote = json!({"$ref": "https://example.org/schema.json"});
    let own = json!({"$ref": "https://example.org/own.json#/$defs/number"});
    for (rule, good, bad) in [
        (json!({"pattern": r"^[\w-.]+$"}), "a-b.c", "é"),
        (json!({"pattern": r"^\${.*}$"}), "'${x}'", "x"),
        (json!({"patternProperties": {"^{{": {"type": "string"}}}), "{'{{': x}", "{'{{': 1}"),
        (json!({"oneOf": [{"type": "string"}, remote], "maxLength": 1}), "x", "xx"),
        (own, "1", "x"),
        (json!({"multipleOf": 0.1}), "0.3", "0.35"),
        (json!({"format": "uri"}), "'http://a/{{ x }}'", "a b"),
    ] {
        let schema = json!({
            "$schema": "http://json-schema.org/draft-07/schema#",
            "$id": "https://example.org/own.json",
            "$defs": {"number": {"type": "number"}},
            "properties": {"a": rule},
        });
        let check =
            |value| render(&[("values.schema.json", &schema.to_string())], &format!("a: {value}")).err();
        assert_eq!(check(good), None, "{rule}");
        assert!(check(bad).is_some_and(|error| error.contains("does not fit the schema")), "{rule}");
    }
}

#[test]
fn the_keys_of_chart_yaml_may_have_any_case() {
    let metadata = ("Chart.yaml", "{apiVersion: v2, name: a, version: 1.0.0, appversion: x}");
    let files = [metadata, ("templates/NOTES.txt", "{{ .Chart.AppVersion }}")];
    assert_eq!(render(&files, "").unwrap().notes, "x");
}

#[test]
fn runaway_charts_are_stopped() {
    for (template, expected) in [
        (r#"{{ define "a" }}{{ include "a" . }}{{ end }}{{ include "a" . }}"#, "10000 deep"),
        (r#"{{ $_ := set . "t" "{{ tpl .t . }}" }}{{ tpl .t . }}"#, "10000 deep"),
        ("{{ range 99999999999 }}{{ end }}", "steps"),
        (r#"{{ $d := dict }}{{ $_ := set $d "d" $d }}{{ toYaml $d }}"#, "levels deep"),
        (r#"{{ $x := list 1 }}{{ range 60 }}{{ $x = list $x $x }}{{ end }}{{ toJson $x }}"#, "too large"),
        (
            r#"{{ $x := list 1 }}{{ range 60 }}{{ $x = list $x $x }}{{ end }}{{ deepCopy $x | len }}"#,
            "too large",
        ),
        (
            r#"{{ $d := dict }}{{ range $i := 99 }}{{ $_ := set $d (toString $i) (repeat 9000000 "x") }}{{ end }}"#,
            "too large",
        ),
        (r#"{{ printf (repeat 99 "%999999[1]d") 1 }}"#, "too large"),
    ] {
        let error = text(template).unwrap_err();
        assert!(error.contains(expected), "{template}: {error}");
    }
}

#[test]
fn a_value_that_nests_very_deep_is_freed() {
    assert_eq!(
        text(r#"{{ $x := 1 }}{{ range 100000 }}{{ $x = list (dict "x" $x) }}{{ end }}done"#).unwrap(),
        "done"
    );
}

#[test]
fn only_the_last_document_of_a_file_keeps_the_blank_lines_at_its_end() {
    let template = "a: |+\n  x\n\n---\na: |+\n  x\n\n";
    let rendering = crate::render(&[("templates/a.yaml", template)], "").unwrap();
    assert_eq!(Vec::from_iter(rendering.objects.iter().map(|it| &it.object["a"])), ["x\n", "x\n\n\n"]);
}

#[test]
fn floats_may_be_hexadecimal_and_a_merge_gives_a_plain_map() {
    let template =
        "{{ 0x1p10 }} {{ -0x1.8p-1 }} {{ printf \"%x\" 2.5 }} {{ dig \"none\" 7 (merge .Values) }}";
    assert_eq!(crate::text(template).unwrap(), "1024 -0.75 0x1.4p+01 7");
}

#[test]
fn a_rendering_is_handed_over_only_to_the_same_inputs_and_never_if_it_has_read_the_time() {
    use phaseline_plans::chart::{Release, Subject, values};
    use phaseline_plans::names::InstanceId;
    use phaseline_plans::template::Seed;
    use phaseline_plans::time::Time;

    let seed = Seed::new("seed".into(), Time(0));
    let subject = Subject { id: &InstanceId::new("a", "b"), values: &values::Table::new(), seed: &seed };
    let is_handed_over = |template: &str, taker: Subject, later: &Release| {
        let chart = crate::chart(&[("templates/NOTES.txt", template)]);
        let release = Release::offline(Time(0));
        chart.rendering(subject, &release, &Default::default()).unwrap();
        chart.hand_over(subject, &release);
        chart.take_handover(taker).and_then(|it| it.for_release(later)).is_some()
    };
    let later = Release::offline(Time(5));
    assert!(is_handed_over("text", subject, &later));
    assert!(!is_handed_over("{{ now }}", subject, &later));
    assert!(!is_handed_over("text", subject, &Release { revision: 2, ..later.clone() }));
    assert!(!is_handed_over("text", Subject { values: &values::read("a: 1").unwrap(), ..subject }, &later));
    assert!(!is_handed_over("text", Subject { seed: &Seed::new("seed".into(), Time(1)), ..subject }, &later));
}

//! Charts and their values.

use std::path::Path;

use super::{aliases, each, write_file};

type Files = Vec<(String, String)>;
/// The name of a chart, its files, and what its refusal must say.
type Case = (&'static str, Files, &'static str);

fn metadata(name: &str, dependencies: &str) -> String {
    format!("{{apiVersion: v2, name: {name}, version: 1.0.0, dependencies: [{dependencies}]}}")
}

fn file(path: &str, text: impl Into<String>) -> Files {
    vec![(path.to_owned(), text.into())]
}

/// So many copies of a file. `N` in the path stands for the number of the copy.
fn copies(count: usize, path: &str, text: &str) -> Files {
    (0..count).map(|n| (path.replace('N', &n.to_string()), text.to_owned())).collect()
}

fn loading() -> Vec<Case> {
    let nested = (1..20).map(|depth| (format!("{}Chart.yaml", "charts/s/".repeat(depth)), metadata("s", "")));
    vec![
        ("large-file", file("a", "x".repeat(6 << 20)), "5 MiB"),
        ("large-files", copies(14, "fN", &"x".repeat(5 << 20)), "64 MiB"),
        ("deep-subcharts", nested.collect(), "16 deep"),
        ("many-rules", file(".helmignore", each(300_000, |n| format!("*a{n}*\n"))), "1000 rules"),
    ]
}

fn values() -> Vec<Case> {
    let subchart = file("charts/s/Chart.yaml", metadata("s", ""));
    let uses = each(500, |n| format!("{{name: s, version: 1.0.0, alias: a{n}}},"));
    let aliased =
        |files: Files| [file("Chart.yaml", metadata("top", &uses)), subchart.clone(), files].concat();
    let imports = each(500, |n| format!("{{child: x, parent: p{n}}},"));
    let importer = metadata("top", &format!("{{name: s, version: 1.0.0, import-values: [{imports}]}}"));
    let exporter = file("charts/s/values.yaml", format!("x: {}", aliases(10)));
    let subcharts = copies(200, "charts/sN/Chart.yaml", &metadata("s", ""));
    vec![
        ("aliased-defaults", file("values.yaml", aliases(40)), "64 MiB"),
        ("many-defaults", [subcharts, copies(200, "charts/sN/values.yaml", &aliases(10))].concat(), "64 MiB"),
        ("copied-defaults", aliased(file("charts/s/values.yaml", aliases(10))), "each subchart's copy"),
        (
            "copied-globals",
            aliased(file("values.yaml", format!("global: {}", aliases(10)))),
            "each subchart's copy",
        ),
        (
            "copied-imports",
            [file("Chart.yaml", importer), subchart.clone(), exporter].concat(),
            "each subchart's copy",
        ),
        ("copied-templates", aliased(copies(100, "charts/s/templates/N", "")), "20000 templates"),
    ]
}

fn schemas() -> Vec<Case> {
    let schema = |text: String| file("values.schema.json", text);
    let chain = |length: usize, link: &dyn Fn(String) -> String| {
        let links = each(length, |n| {
            format!(r#""d{n}": {},"#, link(format!(r##"{{"$ref": "#/$defs/d{}"}}"##, n + 1)))
        });
        schema(format!(r##"{{"$ref": "#/$defs/d0", "$defs": {{{links} "d{length}": true}}}}"##))
    };
    let patterns = each(2000, |n| format!(r#"{{"pattern": "\\pL{{50}}{n}"}},"#));
    vec![
        ("doubling-schema", chain(40, &|next| format!(r#"{{"allOf": [{next}, {next}]}}"#)), "300000 steps"),
        ("deep-schema", chain(10_000, &|next| next), "400 deep"),
        (
            "wide-schema",
            schema(format!(r#"{{"allOf": [{}true]}}"#, "{},".repeat(1_000_000))),
            "20000 objects",
        ),
        ("large-patterns", schema(format!(r#"{{"allOf": [{patterns}true]}}"#)), "48 MiB"),
    ]
}

fn templates() -> Vec<Case> {
    let template = |text: &str| file("templates/a.yaml", text);
    let repeated = |setup: &str, call: &str| {
        template(&format!(
            "{{{{ $x := {setup} }}}}{{{{ range until 9999 }}}}{{{{ $_ := {call} }}}}{{{{ end }}}}"
        ))
    };
    let long_value = file("values.yaml", format!("a: {}", "x".repeat(1 << 20)));
    let long_comments = copies(100, "templates/N.yaml", "#{{ range until 15 }}{{ $.Values.a }}{{ end }}");
    let actions = (0..3).map(|n| (format!("templates/{n}.yaml"), format!("#{n}{}", "{{1}}".repeat(900_000))));
    vec![
        (
            "including",
            template(r#"{{ define "a" }}{{ include "a" . }}{{ end }}{{ include "a" . }}"#),
            "10000 deep",
        ),
        ("nested-tpl", template(r#"{{ $_ := set . "t" "{{ tpl .t . }}" }}{{ tpl .t . }}"#), "10000 deep"),
        ("looping", repeated("1", "until 99999"), "128 MiB"),
        ("parsing-yaml", repeated(r#"printf "a: [%s]" (repeat 400000 "1,")"#, "fromYaml $x"), "too large"),
        (
            "parsing-json",
            repeated(r#"printf "[%s]" (repeat 400000 "{\"a\":1},")"#, "fromJson $x"),
            "too large",
        ),
        ("many-matches", repeated(r#"repeat 500000 "a ""#, r#"regexFindAll "a+b|a" $x -1"#), "too large"),
        ("many-lookups", repeated("1", r#"lookup "v1" "Secret" "a" (print .)"#), "1000 different"),
        ("many-maps", template(r#"a: [{{ repeat 2000000 "{a: 1}," }}]"#), "128 MiB"),
        ("long-output", [long_value, long_comments].concat(), "64 MiB"),
        ("many-actions", actions.collect(), "4096 KiB"),
    ]
}

/// Gives each case's arguments for `install`, and what the refusal must say.
pub fn write(folder: &Path) -> Vec<(String, &'static str)> {
    let mut refusals = Vec::new();
    for (name, files, refusal) in [loading(), values(), schemas(), templates()].concat() {
        write_file(folder, &format!("{name}/Chart.yaml"), &metadata(name, ""));
        for (path, text) in files {
            write_file(folder, &format!("{name}/{path}"), &text);
        }
        refusals.push((format!("./{name}"), refusal));
    }
    write_file(folder, "chart/Chart.yaml", &metadata("chart", ""));
    write_file(folder, "many-maps.yaml", &format!("a: [{}]", "{a: 1},".repeat(590_000)));
    refusals.push(("./chart -f many-maps.yaml".into(), "64 MiB"));
    refusals.push((format!("./chart{}", each(300, |n| format!(" --set=a{n}[65536]=1"))), "too many gaps"));
    refusals
}

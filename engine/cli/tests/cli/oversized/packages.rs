//! Packages, their values and an index.

use std::fs;
use std::path::Path;

const HEAD: &str =
    "operatorVersion: 1.0.0\nplans: {deploy: {phases: [{name: p, steps: [{name: s, tasks: [t]}]}]}}\n";
const APPLY: &str = "tasks: [{name: t, kind: Apply, spec: {resources: [a.yaml]}}]\n";

/// Writes it into `folder`. Gives each case's arguments for `install`, and what the refusal must say.
pub fn write(folder: &Path) -> Vec<(&'static str, &'static str)> {
    let write = |path: &str, text: &str| super::write_file(folder, path, text);
    let package = |name: &str, more: &str, template: &str| {
        write(&format!("{name}/operator.yaml"), &format!("name: {name}\n{HEAD}{APPLY}{more}"));
        write(&format!("{name}/templates/a.yaml"), template);
    };
    let huge = |path: &str, bytes: u64| fs::File::create(folder.join(path)).unwrap().set_len(bytes).unwrap();
    let parent = |name: &str, children: Vec<String>| {
        let task = |(n, child)| {
            format!(
                "- {{name: t{}, kind: KudoOperator, spec: {{package: ../{child}, instanceName: {name}-{n}}}}}\n",
                if n == 0 { String::new() } else { format!("{n}") }
            )
        };
        let tasks: String = children.iter().enumerate().map(task).collect();
        write(&format!("{name}/operator.yaml"), &format!("name: {name}\n{HEAD}tasks:\n{tasks}"));
    };
    let laughs: String = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect();

    ["small", "large", "bomb", "many"].iter().for_each(|name| package(name, "", ""));
    huge("large/templates/a.yaml", 1 << 30);
    huge("bomb/templates/a.yaml", 300 << 20);
    assert!(
        std::process::Command::new("tar")
            .args(["czf", "bomb.tgz", "bomb"])
            .current_dir(folder)
            .status()
            .unwrap()
            .success()
    );
    for n in 0..10_000 {
        write(&format!("many/templates/{n}"), "");
    }
    package("deep-yaml", &format!("x: {}", "[".repeat(1 << 20)), "");
    package("aliases", &format!("a0: &a0 x\n{laughs}"), "");
    package("nodes", &format!("x: [{}]", "1,".repeat(7 << 20)), "");
    package("rendered-aliases", "", &format!("a0: &a0 x\n{laughs}"));
    package("rendered-nodes", "", r#"[{{ repeat 7000000 "1," }}]"#);
    let config_map = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: m{{ . }}\ndata:\n  key: value";
    package("objects", "", &format!("{{{{ range until 90000 }}}}\n---\n{config_map}\n{{{{ end }}}}"));
    package(
        "documents",
        "",
        &format!(
            "{{{{ range until 1000 }}}}\n---\na0: &a0 x\n{}{{{{ end }}}}",
            &laughs[..laughs.find("a9:").unwrap()]
        ),
    );
    package(
        "comparing",
        "",
        r#"{{ $x := repeat 9000000 "x" }}{{ range until 400000 }}{{ if eq $x $x }}{{ end }}{{ end }}"#,
    );
    package(
        "wrapping",
        "",
        r#"{{ wrap 4000000 (print (repeat 4000000 " ") (repeat 4000000 "x")) | repeat 9 }}"#,
    );
    package("blocks", "", &("{{ if 1 }}".repeat(20_000) + &"{{ end }}".repeat(20_000)));
    package("brackets", "", &format!("{{{{ {}1{} }}}}", "(".repeat(100_000), ")".repeat(100_000)));
    package("actions", "", &"{{1}}".repeat(3_000_000));
    package("recursion", "", r#"{{ define "a" }}{{ template "a" }}{{ end }}{{ template "a" }}"#);
    package("steps", "", "{{ range until 9999 }}{{ range until 9999 }}{{ end }}{{ end }}");
    package("output", "", r#"{{ range until 9999 }}{{ repeat 1000000 "x" }}{{ end }}"#);
    package("doubling", "", r#"{{ $x := "x" }}{{ range until 99 }}{{ $x = print $x $x }}{{ end }}"#);
    for n in 0..20 {
        parent(&format!("deep{n}"), vec![if n == 19 { "small".into() } else { format!("deep{}", n + 1) }])
    }
    parent("wide", vec!["branch".into(); 100]);
    parent("branch", vec!["small".into(); 100]);
    huge("values.yaml", 1 << 30);
    write("part1.yaml", &format!("A: {}", "x".repeat(3 << 20)));
    write("part2.yaml", &format!("B: {}", "x".repeat(3 << 20)));
    huge("index.yaml", 1 << 30);

    vec![
        ("./large", "16 MiB at most"),
        ("./bomb.tgz", "more than 64 MiB"),
        ("./many", "10000 files"),
        ("./deep-yaml", "128"),
        ("./aliases", "64 MiB"),
        ("./nodes", "64 MiB"),
        ("./rendered-aliases", "64 MiB"),
        ("./rendered-nodes", "64 MiB"),
        ("./objects", "64 MiB"),
        ("./documents", "64 MiB"),
        ("./comparing", "too large"),
        ("./wrapping", "too large"),
        ("./blocks", "a.yaml:1"),
        ("./brackets", "a.yaml:1"),
        ("./actions", "512 KiB"),
        ("./recursion", "1000 deep"),
        ("./steps", "steps"),
        ("./output", "renders to more"),
        ("./doubling", "too large"),
        ("./deep0", "16 deep"),
        ("./wide", "1000 packages"),
        ("./small -P values.yaml", "4 MiB"),
        ("./small -P part1.yaml -P part2.yaml", "4 MiB"),
        ("kafka --catalog index.yaml", "32 MiB"),
    ]
}

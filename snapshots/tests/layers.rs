//! In each crate, the imports between top-level modules point one way.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use regex::Regex;
use walkdir::WalkDir;

/// For each top-level module, the others that it names.
type Imports = BTreeMap<String, BTreeSet<String>>;

/// The crate's root, which stands above all its modules.
const ROOT: &str = "(root)";

/// From the top. A module may import from those after it.
const ENGINE_LAYERS: [&str; 7] = ["api", "features", "admission", "scheduler", "kinds", "objects", "base"];

fn imports_of(directory: &str) -> Imports {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(directory).join("src");
    let mut files = Vec::new();
    for entry in WalkDir::new(&source) {
        let path = entry.unwrap().into_path();
        if path.extension().is_some_and(|extension| extension == "rs") {
            let relative = path.strip_prefix(&source).unwrap().with_extension("");
            let mut module: Vec<_> =
                relative.iter().map(|part| part.to_string_lossy().into_owned()).collect();
            module.pop_if(|last| last == "mod");
            files.push((module, fs::read_to_string(&path).unwrap()));
        }
    }
    files.retain(|(module, _)| module != &["lib"] && module != &["main"]);
    let modules: BTreeSet<_> = files.iter().map(|(module, _)| module[0].clone()).collect();
    let mut imports = Imports::new();
    for (module, text) in &files {
        let names = names_from_the_root(text, module.len()).into_iter();
        let targets = names.map(|name| if modules.contains(&name) { name } else { ROOT.to_owned() });
        imports.entry(module[0].clone()).or_default().extend(targets.filter(|target| *target != module[0]));
    }
    imports.insert(ROOT.to_owned(), modules);
    imports
}

/// The first name of each path that starts at the crate's root, in a file `depth` modules below it.
/// Comments and unit tests do not count.
fn names_from_the_root(text: &str, depth: usize) -> Vec<String> {
    let product = text.split("#[cfg(test)]\nmod tests").next().unwrap();
    let code: Vec<_> = product.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let code = code.join("\n");
    let path = Regex::new(&format!(r"(?:^|[^\w:])(?:crate::|(?:super::){{{depth}}})(\w+|\{{[^;]*)")).unwrap();
    let first_name = Regex::new(r"[{,]\s*(\w+)").unwrap();
    let nested_group = Regex::new(r"::\{[^{}]*\}").unwrap();
    let mut names = Vec::new();
    for found in path.captures_iter(&code) {
        if found[1].starts_with('{') {
            let flat = nested_group.replace_all(&found[1], "");
            names.extend(first_name.captures_iter(&flat).map(|name| name[1].to_owned()));
        } else {
            names.push(found[1].to_owned());
        }
    }
    names
}

/// What remains once every module that cannot be part of a cycle has been taken away.
fn cycles(mut imports: Imports) -> Imports {
    loop {
        let before = imports.clone();
        for targets in imports.values_mut() {
            targets.retain(|target| before.contains_key(target));
        }
        imports
            .retain(|module, targets| !targets.is_empty() && before.values().any(|it| it.contains(module)));
        if imports == before {
            return imports;
        }
    }
}

#[test]
fn no_crate_has_a_cycle_between_its_modules() {
    let crates = ["plans", "store", "engine", "engine/kube", "engine/cli", "snapshots"];
    let mut found = BTreeMap::from(crates.map(|directory| (directory, cycles(imports_of(directory)))));
    found.retain(|_, cycles| !cycles.is_empty());
    assert!(found.is_empty(), "{found:?}");
}

#[test]
fn each_layer_of_the_engine_imports_only_from_those_below_it() {
    let mut imports = imports_of("engine");
    imports.remove(ROOT);
    assert_eq!(imports.remove("simulation").unwrap(), BTreeSet::from(["base".to_owned()]));
    for (level, layer) in ENGINE_LAYERS.iter().enumerate() {
        for target in imports.remove(*layer).unwrap() {
            assert!(ENGINE_LAYERS[level..].contains(&&*target), "{layer} imports from {target}");
        }
    }
    assert!(imports.is_empty(), "these modules belong to no layer: {imports:?}");
}

#[test]
fn every_way_to_write_an_import_is_seen() {
    let text =
        "use crate::{a::{X, Y}, b};\n// crate::c\nuse super::d;\nfn f() { super::super::e::g(crate::h::I) }";
    assert_eq!(names_from_the_root(text, 2), ["a", "b", "e", "h"]);
}

#[test]
fn a_cycle_is_found() {
    let edges = [("top", "a"), ("a", "b"), ("b", "a")];
    let imports = edges.map(|(from, to)| (from.to_owned(), BTreeSet::from([to.to_owned()])));
    assert_eq!(Vec::from_iter(cycles(imports.into()).into_keys()), ["a", "b"]);
}

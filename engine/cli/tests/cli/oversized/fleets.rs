//! Fleet files. Their entries name the package `small`.

use std::path::Path;

use super::{aliases, each, write_file};

/// Gives each file, and what its refusal must say.
pub fn write(folder: &Path) -> Vec<(&'static str, &'static str)> {
    let entries =
        |count, more: &str| each(count, |n| format!("- {{name: a{n}, package: ./small, {more}}}\n"));
    write_file(folder, "shared-values.yaml", &aliases(8));
    let cases = [
        ("many-entries.yaml", entries(10_001, ""), "10000 instances"),
        ("aliased-values.yaml", entries(1, &format!("values: {}", aliases(40))), "64 MiB"),
        ("repeated-values.yaml", entries(5000, "valueFiles: [shared-values.yaml]"), "64 MiB"),
    ];
    for (file, instances, _) in &cases {
        write_file(
            folder,
            file,
            &format!("apiVersion: phaseline.dev/v1\nkind: Fleet\nname: f\ninstances:\n{instances}"),
        );
    }
    cases.map(|(file, _, refusal)| (file, refusal)).into()
}

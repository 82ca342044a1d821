//! Input past each stated limit. The benchmarks measure what refusing it takes.

mod charts;
mod fleets;
mod packages;

use std::fs;
use std::path::Path;

/// Writes it into `folder`. Gives each case's arguments, and what the refusal must say.
pub fn write(folder: &Path) -> Vec<(String, &'static str)> {
    let packages = packages::write(folder).into_iter().map(|(name, refusal)| (name.to_owned(), refusal));
    let installs =
        packages.chain(charts::write(folder)).map(|(name, refusal)| (format!("install {name}"), refusal));
    let applies =
        fleets::write(folder).into_iter().map(|(file, refusal)| (format!("apply -f {file}"), refusal));
    installs.chain(applies).collect()
}

fn write_file(folder: &Path, path: &str, text: &str) {
    fs::create_dir_all(folder.join(path).parent().unwrap()).unwrap();
    fs::write(folder.join(path), text).unwrap();
}

/// The texts for the numbers below `count`, one after the other.
fn each(count: usize, text: impl Fn(usize) -> String) -> String {
    (0..count).map(text).collect()
}

/// A map in which each of these levels has three aliases of the level before.
fn aliases(levels: usize) -> String {
    format!("{{a0: &a0 x{}}}", each(levels, |n| format!(", a{0}: &a{0} [*a{n}, *a{n}, *a{n}]", n + 1)))
}

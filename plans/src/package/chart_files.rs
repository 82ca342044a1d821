//! Gathers the files of a chart: from a folder, as its `.helmignore` allows, and out of its packed subcharts.

use std::fs;
use std::path::Path;

use super::archive::{Files, tarball_files};
use super::{CHART_FILE, TEMPLATES, unreadable};
use crate::glob::Glob;
use crate::problem::Problem;

/// Helm's limit.
const MAX_FILE_BYTES: u64 = 5 << 20;
const MAX_BYTES: u64 = 64 << 20;
const MAX_FILES: usize = 20_000;
const MAX_NESTING: usize = 16;
const MAX_RULES: usize = 1000;
const IGNORE_FILE: &str = ".helmignore";

/// One line of a `.helmignore`.
struct Rule {
    glob: Glob,
    /// It matches the whole path, and not only the last name in it.
    is_anchored: bool,
    is_for_folders: bool,
    is_negated: bool,
}

fn rules(text: &str, file: &str) -> Result<Vec<Rule>, Problem> {
    // Helm never reads the hidden files among the top chart's templates.
    let built_in = format!("{TEMPLATES}.?*");
    let mut rules = Vec::new();
    for (index, line) in
        text.trim_start_matches('\u{feff}').lines().map(str::trim).chain([&*built_in]).enumerate()
    {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let fault = |why: &str| Problem::new(file, Some(index + 1), why);
        // The built-in rule comes on top of the file's.
        if rules.len() > MAX_RULES {
            return Err(fault(&format!("this file may have {MAX_RULES} rules at most")));
        }
        if line.contains("**") {
            return Err(fault("Helm does not allow ** here"));
        }
        let pattern = line.strip_prefix('!').unwrap_or(line);
        let pattern = pattern.strip_suffix('/').unwrap_or(pattern);
        let glob = Glob::new(&pattern.strip_prefix('/').unwrap_or(pattern).replace('{', "\\{"));
        rules.push(Rule {
            glob: glob.ok_or_else(|| fault("this is not a valid pattern"))?,
            is_anchored: pattern.contains('/'),
            is_for_folders: line.ends_with('/'),
            is_negated: line.starts_with('!'),
        });
    }
    Ok(rules)
}

/// As in Helm, a rule with `!` takes nothing back. It ignores all that it does not match.
fn is_ignored(rules: &[Rule], path: &str, is_folder: bool) -> bool {
    rules.iter().any(|rule| {
        let subject = if rule.is_anchored { path } else { path.rsplit('/').next().unwrap_or(path) };
        let matches = (is_folder || !rule.is_for_folders) && rule.glob.matches(subject);
        matches != rule.is_negated
    })
}

/// What may still be read.
struct Budget {
    bytes: u64,
    files: usize,
}

impl Budget {
    const FULL: Self = Self { bytes: MAX_BYTES, files: MAX_FILES };

    fn spend(&mut self, name: &str, bytes: u64) -> Result<(), Problem> {
        if bytes > MAX_FILE_BYTES && !name.ends_with(".tgz") {
            return Err(Problem::new(
                name,
                None,
                format!("a chart's file may have {} MiB at most", MAX_FILE_BYTES >> 20),
            ));
        }
        let limits = || format!("a chart may hold {MAX_FILES} files and {} MiB at most", MAX_BYTES >> 20);
        self.bytes = self.bytes.checked_sub(bytes).ok_or_else(|| Problem::new(name, None, limits()))?;
        self.files = self.files.checked_sub(1).ok_or_else(|| Problem::new(name, None, limits()))?;
        Ok(())
    }
}

/// A link under `charts/` may lead to another chart, as it often does in a repository of several. No other link
/// may leave the chart, since a template could then read any file of the machine.
pub(super) fn read_folder(folder: &Path) -> Result<Files, Problem> {
    let name = |path: &Path| path.display().to_string();
    let ignore_file = folder.join(IGNORE_FILE);
    let rules = rules(&fs::read_to_string(&ignore_file).unwrap_or_default(), &name(&ignore_file))?;
    let relative = |path: &Path| path.strip_prefix(folder).unwrap_or(path).to_string_lossy().into_owned();
    let is_wanted = |entry: &walkdir::DirEntry| {
        let is_folder = entry.file_type().is_dir();
        entry.depth() == 0
            || !(entry.file_name() == ".git" || is_ignored(&rules, &relative(entry.path()), is_folder))
    };
    let mut roots = vec![folder.canonicalize().map_err(|error| unreadable(&name(folder), &error))?];
    let mut budget = Budget::FULL;
    let mut files = Files::new();
    for entry in walkdir::WalkDir::new(folder).follow_links(true).into_iter().filter_entry(is_wanted) {
        let entry =
            entry.map_err(|error| unreadable(&name(error.path().unwrap_or(folder)), &error.into()))?;
        let path = entry.path();
        let fault = |error| unreadable(&name(path), &error);
        if entry.path_is_symlink() {
            let target = path.canonicalize().map_err(fault)?;
            if path.parent().is_some_and(|parent| parent.ends_with("charts"))
                && target.join(CHART_FILE).is_file()
            {
                roots.push(target);
            } else if !roots.iter().any(|root| target.starts_with(root)) {
                return Err(Problem::new(name(path), None, "this link leaves the chart"));
            }
        }
        if entry.file_type().is_file() {
            budget.spend(&name(path), fs::metadata(path).map_err(fault)?.len())?;
            files.insert(relative(path), fs::read(path).map_err(fault)?);
        }
    }
    Ok(files)
}

/// Replaces each `charts/NAME.tgz` with a folder of that name. `name_of` names a file for the user.
pub(super) fn unpack_subcharts(files: Files, name_of: &dyn Fn(&str) -> String) -> Result<Files, Problem> {
    let mut budget = Budget::FULL;
    let mut unpacked = Files::new();
    let mut open = Vec::from_iter(files);
    while let Some((path, bytes)) = open.pop() {
        budget.spend(&name_of(&path), bytes.len() as u64)?;
        if !is_packed_subchart(&path) {
            unpacked.insert(path, bytes);
            continue;
        }
        if path.matches("charts/").count() > MAX_NESTING {
            return Err(Problem::new(
                name_of(&path),
                None,
                format!("subcharts nest more than {MAX_NESTING} deep"),
            ));
        }
        for (inner, bytes) in tarball_files(&name_of(&path), &bytes[..])? {
            // The first folder in a chart's tarball has the chart's name.
            open.extend(inner.split_once('/').map(|(_, inner)| (format!("{path}/{inner}"), bytes)));
        }
    }
    Ok(unpacked)
}

fn is_packed_subchart(path: &str) -> bool {
    let parts: Vec<_> = path.split('/').collect();
    let is_subchart = |pair: &[&str]| matches!(pair, ["charts", name] if !name.starts_with(['_', '.']));
    path.ends_with(".tgz") && parts.chunks(2).all(is_subchart)
}

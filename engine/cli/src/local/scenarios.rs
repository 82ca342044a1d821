//! `package test`.

use std::path::{Path, PathBuf};

use console::style;
use phaseline_snapshots::story::Story;
use serde_json::json;

use super::write;
use crate::failure::{Exit, Failure};
use crate::output::diff;
use crate::output::problems::replace_folder;
use crate::output::text::{clean, count};
use crate::prepare::read_text;
use crate::wire::Answer;

fn files(package: &Path) -> Result<Vec<PathBuf>, Failure> {
    let is_scenario = |path: &PathBuf| {
        path.extension().is_some_and(|it| it == "yaml" || it == "yml")
            && path.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b"."))
    };
    let folder = package.join("tests");
    let mut files: Vec<_> = folder
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .filter(is_scenario)
        .collect();
    files.sort();
    match files.is_empty() {
        true => Err(Failure::refused(format!("there is no scenario in {}", folder.display()))
            .help("`package new` makes a package that has one")),
        false => Ok(files),
    }
}

/// Paths in it begin at the package, so that it is the same on every machine.
fn transcript(story: &Story, package: &Path) -> Result<String, Failure> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .map_err(Failure::refused)?;
    let told = runtime.block_on(story.tell());
    let mut transcript = String::new();
    for line in told.split_inclusive('\n') {
        // A step's line may quote a path in a container, such as /scripts/open, whatever folders this machine has.
        if is_about_a_run(line) {
            transcript += line;
        } else {
            transcript += &with_paths_from(package, line);
        }
    }
    Ok(transcript)
}

/// Such a line begins with its time. So does a refusal, which names files as the lines after it do.
fn is_about_a_run(line: &str) -> bool {
    let time = line.split_whitespace().next().unwrap_or_default();
    time.parse::<f64>().is_ok() && !line.contains("  => refused") && !line.contains("  = ")
}

fn with_paths_from(package: &Path, line: &str) -> String {
    let folders = package.ancestors().filter(|folder| folder.parent().is_some());
    let mut line = line.to_owned();
    for (levels_up, folder) in folders.enumerate() {
        line = replace_folder(&line, folder, &"../".repeat(levels_up));
    }
    line
}

pub fn test(
    package: &Path,
    named: Vec<PathBuf>,
    catalogs: &[String],
    update: bool,
) -> Result<Answer, Failure> {
    let files = if named.is_empty() { files(package)? } else { named };
    let package = package
        .canonicalize()
        .map_err(|error| Failure::refused(format!("{}: {error}", package.display())))?;
    let read =
        |file: &PathBuf| Story::parse(&file.display().to_string(), &read_text(file)?, &package, catalogs);
    let stories: Vec<_> = files.iter().map(read).collect();
    let problems: Vec<_> = stories.iter().filter_map(|story| story.as_ref().err().cloned()).collect();
    if !problems.is_empty() {
        return Err(Failure { problems, ..Failure::refused("a scenario cannot be read") });
    }
    let mut text = String::new();
    let mut results = Vec::new();
    let mut failed = 0;
    for (file, story) in files.iter().zip(stories.into_iter().flatten()) {
        let actual = transcript(&story, &package)?;
        // The harness marks so a wait that never ended. Nobody can expect that.
        let hangs = actual.lines().find_map(|line| line.trim_start().split_once("  = !! "));
        let outcome = match (hangs, actual == story.expected, update) {
            (None, true, _) => "passed",
            (None, false, true) => write(file, story.expecting(&actual).as_bytes()).map(|()| "updated")?,
            _ => "failed",
        };
        let word = if outcome == "failed" { style(outcome).red() } else { style(outcome).green() };
        text += &format!(
            "{}: {word}{}\n",
            clean(&file.display().to_string()),
            hangs.map_or(String::new(), |(_, why)| format!(": {}", clean(why)))
        );
        text += &diff::of_texts(&story.expected, &actual);
        failed += usize::from(outcome == "failed");
        results.push(json!({"file": file.display().to_string(), "outcome": outcome, "expected": story.expected, "actual": actual}));
    }
    let advice = if failed > 0 && !update {
        ". Lines with + happened instead of those with -; --update accepts them."
    } else {
        ""
    };
    text += &format!("{}, {failed} failed{advice}\n", count(files.len(), "scenario"));
    Ok(Answer::Verdict { text, data: json!(results), exit: (failed > 0).then_some(Exit::Failed) })
}

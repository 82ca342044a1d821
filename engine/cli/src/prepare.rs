//! Makes a command mean the same in another process: files are read, and paths made absolute.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use phaseline::Problem;
use phaseline_plans::package::{OPERATOR_FILE, text_of};
use phaseline_plans::params::read_values;

use crate::args::{Change, Command, Plan, Policy, Values, Versions};
use crate::failure::Failure;

const MAX_FILE_BYTES: u64 = 4 << 20;

pub fn prepare(command: &mut Command) -> Result<(), Failure> {
    match command {
        Command::Install { package, values, versions, .. } => {
            locate(Some(package), versions)?;
            merge(values)
        }
        Command::Upgrade { package, change: Change { values, .. }, versions, .. } => {
            locate(package.as_mut(), versions)?;
            merge(values)
        }
        Command::Update { change: Change { values, .. } } | Command::Plan(Plan::Trigger { values, .. }) => {
            merge(values)
        }
        Command::Policy(Policy::Set { versions, .. }) => locate(None, versions),
        _ => Ok(()),
    }
}

pub fn is_url(text: &str) -> bool {
    text.starts_with("http://") || text.starts_with("https://")
}

pub fn read_text(path: &Path) -> Result<String, Problem> {
    let (name, mut bytes) = (path.display().to_string(), Vec::new());
    let read = File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
    match read.map_err(|error| Problem::new(&name, None, format!("cannot be read: {error}")))? as u64 {
        0..=MAX_FILE_BYTES => text_of(&name, bytes),
        _ => Err(Problem::new(name, None, format!("is larger than {} MiB", MAX_FILE_BYTES >> 20))),
    }
}

fn merge(values: &mut Values) -> Result<(), Failure> {
    for file in values.files.drain(..) {
        values.merged.extend(
            read_values(&read_text(&file)?).map_err(|error| error.in_file(file.display().to_string()))?,
        );
    }
    for (pair, place) in values.pairs.drain(..).zip(1..) {
        // What was given may be a bare password, so it is not quoted.
        let malformed =
            || Failure::refused(format!("-p takes KEY=VALUE, and number {place} is not of that form"));
        let (key, value) = pair.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or_else(malformed)?;
        values.merged.insert(key.into(), value.into());
    }
    Ok(())
}

/// Afterwards a package is a path exactly if it is an absolute one.
fn locate(package: Option<&mut String>, versions: &mut Versions) -> Result<(), Failure> {
    let is_path = |text: &str| {
        text.contains('/') || Path::new(text).is_file() || Path::new(text).join(OPERATOR_FILE).exists()
    };
    let is_path = |text: &&mut String| is_path(text) || text.ends_with(".tgz") || text.starts_with('.');
    package
        .filter(is_path)
        .into_iter()
        .chain(&mut versions.catalogs)
        .filter(|text| !is_url(text))
        .try_for_each(make_absolute)
}

fn make_absolute(path: &mut String) -> Result<(), Failure> {
    let absolute =
        std::path::absolute(&*path).map_err(|error| Failure::refused(format!("{path:?}: {error}")))?;
    *path = absolute.to_string_lossy().into_owned();
    Ok(())
}

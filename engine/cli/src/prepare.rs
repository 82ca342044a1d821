//! Makes a command mean the same in another process: files are read, and paths made absolute.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use phaseline::Problem;
use phaseline_plans::chart;
use phaseline_plans::chart::assignments::{self, Reading};
use phaseline_plans::chart::values::Table;
use phaseline_plans::package::{CHART_FILE, OPERATOR_FILE, is_url, text_of};
use phaseline_plans::params::read_values;

use crate::args::{Change, Command, Plan, Policy, Values, Versions};
use crate::failure::Failure;

const MAX_FILE_BYTES: u64 = 4 << 20;
const MAX_EXPORT_BYTES: u64 = 1 << 30;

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
        Command::PreviewUpgradeOrInstall(either) => {
            locate(Some(&mut either.package), &mut either.versions)?;
            merge(&mut either.change.values)
        }
        Command::Update { change: Change { values, .. }, .. }
        | Command::Plan(Plan::Trigger { values, .. }) => merge(values),
        Command::Policy(Policy::Set { versions, .. }) => locate(None, versions),
        Command::Import { file, text } => {
            let file =
                file.as_deref().filter(|file| *file != Path::new("-")).unwrap_or(Path::new("/dev/stdin"));
            *text = read_up_to(file, MAX_EXPORT_BYTES)?;
            Ok(())
        }
        _ => Ok(()),
    }
}

pub fn read_text(path: &Path) -> Result<String, Problem> {
    read_up_to(path, MAX_FILE_BYTES)
}

fn read_up_to(path: &Path, limit: u64) -> Result<String, Problem> {
    let name = path.display().to_string();
    let mut bytes = Vec::new();
    let read = |file: File| match file.metadata()?.len() {
        size if size > limit => Ok(size),
        _ => file.take(limit + 1).read_to_end(&mut bytes).map(|size| size as u64),
    };
    match File::open(path)
        .and_then(read)
        .map_err(|error| Problem::new(&name, None, format!("cannot be read: {error}")))?
    {
        size if size > limit => Err(Problem::new(name, None, format!("is larger than {} MiB", limit >> 20))),
        _ => text_of(&name, bytes),
    }
}

/// Applies the options in Helm's order of precedence, whatever their order on the command line.
fn merge_chart_values(values: &mut Values) -> Result<(), Failure> {
    let mut all = Table::new();
    for file in values.value_files.drain(..) {
        let file = if file == Path::new("-") { "/dev/stdin".into() } else { file };
        let read = chart::values::read(&read_text(&file)?)
            .map_err(|error| error.in_file(file.display().to_string()))?;
        chart::values::overlay(&mut all, read);
    }
    let read_file = |path: &str| read_text(Path::new(path)).map_err(|problem| problem.to_string());
    let flags = [
        ("--set-json", &mut values.set_json, Reading::Json),
        ("--set", &mut values.set, Reading::Typed),
        ("--set-string", &mut values.set_string, Reading::Text),
        ("--set-file", &mut values.set_file, Reading::File(&read_file)),
        ("--set-literal", &mut values.set_literal, Reading::Literal),
    ];
    let mut padding = 0;
    for (flag, texts, reading) in flags {
        for (text, place) in texts.drain(..).zip(1..) {
            assignments::apply(&mut all, &text, &reading, &mut padding)
                .map_err(|why| Failure::refused(format!("the {flag} in place {place}: {why}")))?;
        }
    }
    if !all.is_empty() {
        values.merged.extend(chart::settings::as_request(all));
    }
    Ok(())
}

/// Reads all the options that give values, and leaves what they come to in `values.merged`.
pub fn merge(values: &mut Values) -> Result<(), Failure> {
    merge_chart_values(values)?;
    for file in values.files.drain(..) {
        values.merged.extend(
            read_values(&read_text(&file)?).map_err(|error| error.in_file(file.display().to_string()))?,
        );
    }
    for (pair, place) in values.pairs.drain(..).zip(1..) {
        // What was given may be a bare password, so it is not quoted.
        let malformed = || {
            Failure::refused(format!("-p takes KEY=VALUE, and the one in place {place} is not of that form"))
        };
        let (key, value) = pair.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or_else(malformed)?;
        values.merged.insert(key.into(), value.into());
    }
    Ok(())
}

/// Whether a package that is no URL is a path, rather than a name in a catalog.
pub fn is_path(text: &str) -> bool {
    text.contains('/')
        || text.ends_with(".tgz")
        || text.starts_with('.')
        || Path::new(text).is_file()
        || Path::new(text).join(OPERATOR_FILE).exists()
        || Path::new(text).join(CHART_FILE).exists()
}

/// Makes the paths among the package and the catalogs absolute. From then on, a package that is not absolute is a
/// URL or a name in a catalog.
fn locate(package: Option<&mut String>, versions: &mut Versions) -> Result<(), Failure> {
    let package = package.filter(|text| is_path(text));
    for text in package.into_iter().chain(&mut versions.catalogs) {
        if !is_url(text) {
            *text = absolute(Path::new(""), text)?;
        }
    }
    Ok(())
}

/// The absolute form of a path that begins at `folder`.
pub fn absolute(folder: &Path, path: &str) -> Result<String, Failure> {
    let absolute = std::path::absolute(folder.join(path))
        .map_err(|error| Failure::refused(format!("{path:?}: {error}")))?;
    Ok(absolute.to_string_lossy().into_owned())
}

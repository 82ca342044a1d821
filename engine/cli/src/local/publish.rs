//! Tarballs and catalogs.

use std::path::Path;

use phaseline::catalog;
use serde_json::json;

use super::write;
use crate::failure::Failure;
use crate::output::Printer;
use crate::output::text::{clean, count, table};
use crate::wire::Answer;

pub fn create(package: &Path, destination: &Path, overwrite: bool) -> Result<Answer, Failure> {
    let tarball = catalog::pack(package)?;
    let path = destination.join(&tarball.file_name);
    if !overwrite && std::fs::read(&path).is_ok_and(|old| old != tarball.bytes) {
        let message = format!("{} exists, with other content", path.display());
        return Err(
            Failure::refused(message).help("give the package a new operatorVersion, or add --overwrite")
        );
    }
    write(&path, &tarball.bytes)?;
    let path = path.display().to_string();
    Ok(Answer::Local { text: clean(&path) + "\n", data: json!({"path": path, "digest": tarball.digest}) })
}

pub fn push(package: &Path, catalog: &str) -> Result<Answer, Failure> {
    let catalog::Pushed { address, digest, .. } = catalog::push(package, catalog)?;
    let text = format!("Pushed {}\nIts digest is {}\n", clean(&address), clean(&digest));
    Ok(Answer::Local { text, data: json!({"address": address, "digest": digest}) })
}

pub fn index(folder: &Path, url: Option<&str>, printer: &Printer) -> Result<Answer, Failure> {
    let index = catalog::index(folder, url)?;
    let path = folder.join("index.yaml");
    for warning in &index.warnings {
        printer.warn(warning);
    }
    write(&path, index.yaml.as_bytes())?;
    let path = path.display().to_string();
    let versions = index.versions;
    let text = format!("{} lists {}\n", clean(&path), count(versions, "version"));
    Ok(Answer::Local { text, data: json!({"path": path, "versions": versions}) })
}

pub fn search(text: &str, catalogs: &[String], printer: &Printer) -> Result<Answer, Failure> {
    let found = catalog::search(catalogs, text)?;
    for warning in &found.warnings {
        printer.warn(warning);
    }
    let rows = found.entries.iter().cloned().map(|entry| {
        let summary =
            console::truncate_str(entry.description.lines().next().unwrap_or(""), 80, "…").into_owned();
        let or_dash = |text: String| if text.is_empty() { "-".into() } else { text };
        [
            entry.name,
            entry.operator_version,
            or_dash(entry.app_version.unwrap_or_default()),
            or_dash(entry.channels.join(",")),
            summary,
        ]
    });
    let text = match found.entries.is_empty() {
        true => "No package matches.\n".into(),
        false => table(["NAME", "VERSION", "APP", "CHANNELS", "DESCRIPTION"], rows),
    };
    Ok(Answer::Local { text, data: json!(found.entries) })
}

//! `package new`.

use std::path::Path;

use serde_json::json;

use super::{scenarios, schema, write};
use crate::args::{SchemaOf, help, label};
use crate::failure::Failure;
use crate::output::text::{clean, quote};
use crate::wire::Answer;

/// What is left of a StatefulSet's 52 characters, beside `-instance`.
const LONGEST_NAME: usize = 43;

pub fn new(folder: &Path) -> Result<Answer, Failure> {
    let absolute = std::path::absolute(folder).map_err(Failure::refused)?;
    let name = absolute.file_name().unwrap_or_default().to_string_lossy();
    if label(&name).is_err() || name.len() > LONGEST_NAME || !name.starts_with(char::is_alphabetic) {
        let help =
            format!("use up to {LONGEST_NAME} lower-case letters, digits and '-', and start with a letter");
        return Err(Failure::refused(format!("{name:?} cannot name a package")).help(help));
    }
    let files = [
        (
            "operator.yaml",
            include_str!("../../scaffold/operator.yaml").replace("NAME", &format!("\"{name}\"")),
        ),
        ("params.yaml", include_str!("../../scaffold/params.yaml").into()),
        ("templates/settings.yaml", include_str!("../../scaffold/settings.yaml").into()),
        ("templates/app.yaml", include_str!("../../scaffold/app.yaml").into()),
        ("tests/lifecycle.yaml", include_str!("../../scaffold/lifecycle.yaml").into()),
        ("schemas/operator.json", schema(SchemaOf::Operator)),
        ("schemas/params.json", schema(SchemaOf::Params)),
    ];
    let files = files.map(|(path, text)| (folder.join(path), text));
    if let Some((path, _)) = files.iter().find(|(path, _)| path.symlink_metadata().is_ok()) {
        return Err(Failure::refused(format!("{} exists", path.display())).help("name another folder"));
    }
    files.iter().try_for_each(|(path, text)| write(path, text.as_bytes()))?;
    scenarios::test(folder, vec![folder.join("tests/lifecycle.yaml")], &[], true)?;
    let path = folder.display().to_string();
    let program = help::program();
    let word = clean(&quote(&path));
    let text = format!(
        "Made {word}. Next:\n  {program} package verify {word}\n  {program} package test {word}\n  {program} install {word} --dry-run\n"
    );
    Ok(Answer::Local { text, data: json!({"path": path}) })
}

//! Reads the file of an `apply`, with the files that it names, and makes its paths absolute.

use std::path::{Path, PathBuf};

use phaseline::fleet::{self, Fleet, Setting};
use phaseline_plans::package::{CHART_FILE, OPERATOR_FILE, is_url};

use crate::args::{Apply, Global};
use crate::failure::Failure;
use crate::prepare::{absolute, read_text};

pub struct FleetFile {
    name: String,
    folder: PathBuf,
    text: String,
    environment: Option<String>,
}

impl FleetFile {
    /// With `-`, the fleet comes from stdin, and its paths begin at the current folder.
    pub fn open(apply: &Apply) -> Result<Self, Failure> {
        let is_stdin = apply.file == Path::new("-");
        Ok(Self {
            name: if is_stdin { "stdin".into() } else { apply.file.display().to_string() },
            folder: apply.file.parent().unwrap_or(Path::new("")).to_owned(),
            text: read_text(if is_stdin { Path::new("/dev/stdin") } else { &apply.file })?,
            environment: apply.environment.clone(),
        })
    }

    /// Has the command use the context that the environment names.
    pub fn choose_context(&self, global: &mut Global) -> Result<(), Failure> {
        let Some(environment) = &self.environment else { return Ok(()) };
        let Some(context) = fleet::context_of(&self.text, environment) else { return Ok(()) };
        match &global.context {
            Some(given) if *given != context => Err(Failure::refused(format!(
                "the environment {environment} is for the context {context}, and not for {given}"
            ))
            .help("leave out --context")),
            _ => {
                global.context = Some(context);
                Ok(())
            }
        }
    }

    pub fn read(&self, default_namespace: &str) -> Result<Fleet, Failure> {
        let read_file = |path: &str| {
            let path = self.folder.join(path);
            Ok((path.display().to_string(), read_text(&path)?))
        };
        let setting = Setting {
            file: &self.name,
            environment: self.environment.as_deref(),
            default_namespace,
            read_file: &read_file,
        };
        let mut fleet = fleet::read(&self.text, &setting)
            .map_err(|problems| Failure { problems, ..Failure::refused("the fleet cannot be read") })?;
        for entry in &mut fleet.entries {
            let catalogs = &mut entry.policies.catalogs;
            if self.is_a_path(&entry.package, !catalogs.is_empty()) {
                self.make_absolute(&mut entry.package)?;
            }
            for catalog in catalogs.iter_mut().filter(|catalog| !is_url(catalog)) {
                self.make_absolute(catalog)?;
            }
        }
        Ok(fleet)
    }

    /// A bare name is looked up in the entry's catalogs, whatever lies beside the file.
    fn is_a_path(&self, package: &str, has_catalogs: bool) -> bool {
        let is_beside =
            || [OPERATOR_FILE, CHART_FILE].iter().any(|file| self.folder.join(package).join(file).exists());
        let looks_so = package.contains('/') || package.starts_with('.') || package.ends_with(".tgz");
        !is_url(package) && (looks_so || (!has_catalogs && is_beside()))
    }

    fn make_absolute(&self, path: &mut String) -> Result<(), Failure> {
        *path = absolute(&self.folder, path)?;
        Ok(())
    }
}

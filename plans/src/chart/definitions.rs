//! Reads the objects in a chart's `crds/` folders. They are no templates.

use super::Chart;
use super::dependencies::{self, Used};
use super::manifests::{self, Manifest};
use super::values::Table;
use crate::names::unpack_lists;
use crate::parallel;
use crate::problem::Problem;

fn is_a_definition_file(path: &str) -> bool {
    let has_extension = |extension| path.to_lowercase().ends_with(extension);
    path.starts_with("crds/") && [".yaml", ".yml", ".json"].into_iter().any(has_extension)
}

impl Chart {
    /// The objects in `crds/` of each chart that these values turn on.
    pub fn definitions(&self, given: &Table) -> Result<Vec<Manifest>, Problem> {
        let files = self.definition_files(given)?;
        let budget = manifests::budget();
        let bytes = files.iter().map(|(_, text)| text.len()).sum();
        let parsed = parallel::map(&files, bytes, |(_, text)| manifests::documents(text, &budget));
        let mut found = Vec::new();
        for ((file, _), documents) in files.iter().zip(parsed) {
            for (document, line) in documents.map_err(|error| self.package.locate(error.in_file(file)))? {
                let manifest = |object| Manifest { object, file: file.clone(), line };
                found.extend(unpack_lists(document).into_iter().map(manifest));
            }
        }
        Ok(found)
    }

    /// The path and the text of each.
    fn definition_files(&self, given: &Table) -> Result<Vec<(String, &str)>, Problem> {
        let mut files = Vec::new();
        // Most charts have none, and then their values need not be worked out.
        if !self.package.paths().any(|path| path.contains("crds/")) {
            return Ok(files);
        }
        let (root, _) = dependencies::resolve(self, given)?;
        let mut open = vec![&root];
        while let Some(Used { chart, subcharts, .. }) = open.pop() {
            for path in chart.paths.iter().filter(|path| is_a_definition_file(path)) {
                files.push((chart.path(path), chart.text(path)?.unwrap_or_default()));
            }
            open.extend(subcharts.iter().rev());
        }
        Ok(files)
    }
}

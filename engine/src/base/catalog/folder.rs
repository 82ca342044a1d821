//! Finds the packages and tarballs under a folder.

use std::path::{Path, PathBuf};

use phaseline_plans::package::{CHART_FILE, OPERATOR_FILE};
use phaseline_plans::problem::Problem;
use walkdir::WalkDir;

use crate::base::error::{Refusal, RefusalKind};

/// Deep enough for KUDO's `repository/NAME/VERSION/operator`.
const MAX_DEPTH: usize = 5;

pub fn is_tarball(path: &Path) -> bool {
    [".tgz", ".tar.gz"].iter().any(|ending| path.to_string_lossy().ends_with(ending))
}

/// The packages and tarballs under a folder, in order of path. It does not look for further ones inside a
/// package.
pub fn packages(folder: &Path) -> Result<Vec<Result<PathBuf, Problem>>, Refusal> {
    let walk = WalkDir::new(folder).follow_links(true).max_depth(MAX_DEPTH).sort_by_file_name().into_iter();
    let mut walk = walk
        .filter_entry(|entry| entry.depth() == 0 || !entry.file_name().to_string_lossy().starts_with('.'));
    let mut found = Vec::new();
    while let Some(entry) = walk.next() {
        match entry {
            Ok(entry)
                if entry.file_type().is_dir()
                    && [OPERATOR_FILE, CHART_FILE].iter().any(|it| entry.path().join(it).exists()) =>
            {
                walk.skip_current_dir();
                found.push(Ok(entry.into_path()));
            }
            Ok(entry) => found.extend(
                (entry.file_type().is_file() && is_tarball(entry.path())).then(|| Ok(entry.into_path())),
            ),
            Err(error) => {
                let path = error.path().unwrap_or(folder).display().to_string();
                let depth = error.depth();
                let why = error.io_error().map_or(error.to_string(), ToString::to_string);
                if depth == 0 {
                    return Err(Refusal::new(
                        RefusalKind::Unavailable,
                        format!("the catalog {path} cannot be read: {why}"),
                    ));
                }
                found.push(Err(Problem::new(path, None, why)));
            }
        }
    }
    Ok(found)
}

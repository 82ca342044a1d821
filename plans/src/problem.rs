//! What is wrong with a file, and where.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

/// One fault in a package or a values file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Problem {
    /// The file, as the user would name it.
    pub file: String,
    /// The line, counted from 1, when the fault has one.
    pub line: Option<usize>,
    /// The cause.
    pub message: String,
    /// The way out.
    pub help: Option<String>,
    /// The text of that line. Never set for a file of values.
    pub excerpt: Option<String>,
}

impl Problem {
    /// Longer lines, such as minified JSON, are not worth showing.
    const EXCERPT_BYTES: usize = 300;

    #[doc(hidden)]
    pub fn new(file: impl Into<String>, line: Option<usize>, message: impl Into<String>) -> Self {
        Self { file: file.into(), line, message: message.into(), help: None, excerpt: None }
    }

    #[doc(hidden)]
    pub fn help(self, help: impl Into<Option<String>>) -> Self {
        Self { help: help.into(), ..self }
    }

    pub(crate) fn quoting(self, source: &str) -> Self {
        let line = self.line.and_then(|line| source.lines().nth(line.checked_sub(1)?));
        Self { excerpt: line.filter(|l| l.len() <= Self::EXCERPT_BYTES).map(str::to_owned), ..self }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.file)?;
        if let Some(line) = self.line {
            write!(f, ":{line}")?;
        }
        write!(f, ": {}", self.message)?;
        self.help.iter().try_for_each(|help| write!(f, " ({help})"))
    }
}

impl std::error::Error for Problem {}

/// A fault at a line of some text. The caller knows which file that is.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct LineError {
    pub line: usize,
    pub message: String,
}

impl LineError {
    pub fn new(line: usize, message: impl Into<String>) -> Self {
        Self { line, message: message.into() }
    }

    pub fn in_file(self, file: impl Into<String>) -> Problem {
        Problem::new(file, Some(self.line), self.message)
    }
}

/// Help for a name that matches none of `known`: the nearest one, else a short list.
pub fn suggest<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> Option<String> {
    const MOST_LISTED: usize = 8;
    let mut seen = BTreeSet::new();
    let known: Vec<_> = known.into_iter().filter(|name| seen.insert(*name)).take(1000).collect();
    let can_be_listed = (1..=MOST_LISTED).contains(&known.len());
    suggest_nearest(wrong, known.iter().copied())
        .or_else(|| can_be_listed.then(|| format!("choose from: {}", known.join(", "))))
}

/// Help that names the nearest of `known`, if one is near enough to have been meant.
pub(crate) fn suggest_nearest<'a>(wrong: &str, known: impl Iterator<Item = &'a str>) -> Option<String> {
    // The comparison takes time that is quadratic in length, so only the beginnings are compared.
    let fold = |name: &str| name.chars().take(100).collect::<String>().to_lowercase();
    let wrong = fold(wrong);
    let scored = known.map(|name| (strsim::normalized_damerau_levenshtein(&wrong, &fold(name)), name));
    let (score, name) = scored.max_by(|(one, _), (other, _)| one.total_cmp(other))?;
    (score >= 0.6).then(|| format!("did you mean {name:?}?"))
}

//! All that choosing a version needs to know of a package.

use std::cmp::Ordering;
use std::fmt;

use super::{Range, Version};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listing {
    pub name: String,
    pub version: Version,
    pub app_version: Option<Version>,
    pub declares: Declarations,
}

/// Edges and relations speak of operator versions.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Declarations {
    pub channels: Vec<String>,
    pub replaces: Option<Version>,
    pub skips: Vec<Version>,
    pub skip_range: Option<Range>,
    pub requires: Vec<Relation>,
    pub conflicts: Vec<Relation>,
    /// As in Helm, a chart's own version alone says which chart it is, and which of two is the newer.
    pub is_chart: bool,
}

impl Declarations {
    pub fn of_a_chart() -> Self {
        Self { is_chart: true, ..Self::default() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Relation {
    pub package: String,
    /// `None` stands for every version.
    pub version: Option<Range>,
}

impl Listing {
    /// Packages are ordered by appVersion, then by operatorVersion.
    pub fn precedence(&self) -> (Option<&semver::Version>, Option<&semver::Version>) {
        let app_version = self.app_version.as_ref().filter(|_| !self.declares.is_chart);
        (app_version.and_then(Version::semver), self.version.semver())
    }

    /// Whether a move to `other` is an upgrade. The appVersions count only if both are there and are versions.
    pub fn is_below(&self, other: &Self) -> bool {
        let (own_app, own_version) = self.precedence();
        let (other_app, other_version) = other.precedence();
        let by_app = own_app.zip(other_app).map_or(Ordering::Equal, |(own, other)| own.cmp_precedence(other));
        by_app.then(own_version.cmp(&other_version)).is_lt()
    }

    /// Whether both have the same name and versions, whatever their content.
    pub fn is(&self, other: &Self) -> bool {
        let same_app = match (&self.app_version, &other.app_version) {
            _ if self.declares.is_chart && other.declares.is_chart => true,
            (Some(own), Some(other)) => own.is_like(other),
            (own, other) => own == other,
        };
        self.version.is_like(&other.version) && same_app && self.name == other.name
    }

    pub fn has_edges(&self) -> bool {
        self.declares.replaces.is_some()
            || !self.declares.skips.is_empty()
            || self.declares.skip_range.is_some()
    }

    pub fn has_relations(&self) -> bool {
        !self.declares.requires.is_empty() || !self.declares.conflicts.is_empty()
    }

    pub fn skips(&self, other: &Self) -> bool {
        self.declares.skips.iter().any(|skipped| skipped.is_like(&other.version))
    }

    /// Whether an edge leads here. Between two releases of one operator version there always is one.
    pub fn follows(&self, from: &Self) -> bool {
        self.version.is_like(&from.version)
            || self.declares.replaces.as_ref().is_some_and(|replaced| replaced.is_like(&from.version))
            || self.skips(from)
            || self.declares.skip_range.as_ref().is_some_and(|range| range.admits(&from.version))
    }

    /// Both versions, without the name.
    pub fn release(&self) -> String {
        self.app_version
            .as_ref()
            .map_or_else(|| self.version.to_string(), |app| format!("{} (app {app})", self.version))
    }
}

impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.name, self.release())
    }
}

impl fmt::Display for Relation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.package)?;
        self.version.iter().try_for_each(|range| write!(f, " {range}"))
    }
}

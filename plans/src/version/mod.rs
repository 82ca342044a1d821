//! Versions as packages and clusters write them: `1.2.3`, `v1.34.1-gke.100`, `5.7`; and all that
//! is decided about them.

mod listing;
mod policy;
mod range;
pub mod relations;
mod route;
mod solve;
mod step;

use std::fmt;

pub use self::listing::{Declarations, Listing, Relation};
pub use self::policy::{Constraint, Manager, OnFailure, PartEdit, Policy, PolicyEdit};
pub use self::range::Range;
pub use self::route::Routes;
pub use self::solve::{Clash, Party, solve};
pub use self::step::StepSize;

/// A version's text, and its meaning if it has one. An `appVersion` may be any text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Version {
    text: String,
    parsed: Option<semver::Version>,
}

impl Version {
    pub fn new(text: &str) -> Self {
        Self { text: text.to_owned(), parsed: parse(text) }
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn semver(&self) -> Option<&semver::Version> {
        self.parsed.as_ref()
    }

    /// Whether `text` is this version, however it is spelt.
    pub fn is(&self, text: &str) -> bool {
        self.is_like(&Self::new(text))
    }

    pub fn is_like(&self, other: &Self) -> bool {
        self.parsed == other.parsed && (self.parsed.is_some() || self.text == other.text)
    }

    pub fn is_pre_release(&self) -> bool {
        self.semver().is_some_and(|version| !version.pre.is_empty())
    }

    /// Compares the numbers alone: a vendor's suffix does not make a cluster a pre-release.
    pub fn is_below(&self, minimum: &Self) -> bool {
        let numbers = |version: &Self| version.semver().map(|v| (v.major, v.minor, v.patch));
        numbers(self).zip(numbers(minimum)).is_some_and(|(actual, minimum)| actual < minimum)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

fn parse(text: &str) -> Option<semver::Version> {
    let text = text.strip_prefix('v').unwrap_or(text);
    let (core, suffix) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
    let numbers = core.split('.').map(|part| part.parse::<u64>().ok()).collect::<Option<Vec<_>>>()?;
    if numbers.len() > 3 {
        return None;
    }
    let [major, minor, patch] = std::array::from_fn(|index| numbers.get(index).copied().unwrap_or(0));
    format!("{major}.{minor}.{patch}{suffix}").parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_and_prefixed_versions_have_a_meaning() {
        assert!(Version::new("v5.7").is("5.7.0"));
        assert!(Version::new("latest").is("latest") && !Version::new("latest").is("stable"));
        assert_eq!(Version::new("1.2.3.4").semver(), None);
    }

    #[test]
    fn a_vendors_suffix_is_no_pre_release() {
        assert!(!Version::new("v1.27.0-gke.100").is_below(&Version::new("1.27")));
        assert!(Version::new("v1.9.0").is_below(&Version::new("1.10")));
    }
}

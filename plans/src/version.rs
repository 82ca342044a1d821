//! Versions as packages and clusters write them: `1.2.3`, `v1.34.1-gke.100`, `5.7`.

use std::fmt;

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
        self.text == text || (self.parsed.is_some() && self.parsed == parse(text))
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

/// A package's name and versions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listing {
    pub name: String,
    pub version: Version,
    pub app_version: Option<Version>,
}

impl Listing {
    /// Packages are ordered by appVersion, then by operatorVersion.
    pub fn precedence(&self) -> (Option<&semver::Version>, Option<&semver::Version>) {
        (self.app_version.as_ref().and_then(Version::semver), self.version.semver())
    }
}

impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.name, self.version)?;
        self.app_version.iter().try_for_each(|app| write!(f, " (app {app})"))
    }
}

fn parse(text: &str) -> Option<semver::Version> {
    let text = text.strip_prefix('v').unwrap_or(text);
    let (core, suffix) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
    let numbers = core.split('.').map(|part| part.parse::<u64>().ok()).collect::<Option<Vec<_>>>()?;
    let [major, minor, patch] = std::array::from_fn(|index| numbers.get(index).copied().unwrap_or(0));
    format!("{major}.{minor}.{patch}{suffix}").parse().ok().filter(|_| numbers.len() <= 3)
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

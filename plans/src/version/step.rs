//! How large an upgrade is.

use serde::{Deserialize, Serialize};

use super::{Listing, Version};

/// The largest change of an `operatorVersion` or an `appVersion` in an upgrade. Below 1.0 a minor
/// change counts as major, and so does any change of an `appVersion` that is not a version.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum StepSize {
    /// Only the third number changes.
    Patch,
    /// The second number changes.
    Minor,
    /// The first number changes.
    Major,
}

impl Listing {
    /// `None` if neither version changes.
    pub fn step_to(&self, to: &Self) -> Option<StepSize> {
        let apps = match (&self.app_version, &to.app_version) {
            (Some(from), Some(to)) => between(from, to),
            (None, None) => None,
            // A registry's tag does not tell a chart's appVersion.
            _ if to.declares.is_chart => None,
            _ => Some(StepSize::Major),
        };
        between(&self.version, &to.version).max(apps)
    }
}

fn between(from: &Version, to: &Version) -> Option<StepSize> {
    match from.semver().zip(to.semver()) {
        _ if from.is_like(to) => None,
        Some((a, b)) if (a.major, a.minor) == (b.major, b.minor) => Some(StepSize::Patch),
        Some((a, b)) if a.major == b.major && a.major > 0 => Some(StepSize::Minor),
        _ => Some(StepSize::Major),
    }
}

#[cfg(test)]
mod tests {
    use super::StepSize::*;
    use super::*;

    #[test]
    fn sizes() {
        for (from, to, size) in [
            ("1.2", "1.2.0", None),
            ("0.3.2", "0.3.3", Some(Patch)),
            ("3.4.14", "3.6.2", Some(Minor)),
            ("0.3.3", "0.4.0", Some(Major)),
            ("1.9.9", "2.0.0", Some(Major)),
            ("jammy", "noble", Some(Major)),
            ("jammy", "jammy", None),
        ] {
            assert_eq!(between(&Version::new(from), &Version::new(to)), size, "{from} to {to}");
        }
    }
}

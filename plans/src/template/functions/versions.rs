//! Semantic versions and their ranges.

use std::rc::Rc;

use super::Arity::Exactly;
use super::{Outcome, Plain, boolean};
use crate::template::value::Value;
use crate::version::{Range, Version};

pub(super) const SHARED: &[Plain] = &[
    ("semver", Exactly(1), |c| version_value(&c.str(0)?)),
    ("semverCompare", Exactly(2), |c| {
        let range = Range::parse(&c.str(0)?).map_err(|_| "this is not a version range")?;
        let version = parse(&c.str(1)?)?;
        boolean(if c.is_for_a_chart() {
            range.admits_in_helm(&version)
        } else {
            range.admits_in_sprig_2(&version)
        })
    }),
];

fn parse(text: &str) -> Result<Version, String> {
    Some(Version::new(text))
        .filter(|version| version.semver().is_some())
        .ok_or_else(|| "this is not a version".into())
}

pub(in crate::template) fn version_value(text: &str) -> Outcome {
    Ok(Value::Version(Rc::new(parse(text)?)))
}

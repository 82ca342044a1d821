//! Values as Go's libraries write them in JSON, YAML and TOML.
//!
//! Charts put these texts into ConfigMaps and checksums, so every byte must be as Helm writes it. No crate spells
//! numbers, quotes strings or folds lines in quite that way.

pub(super) mod json;
pub(super) mod toml;
pub(super) mod yaml;
mod yaml_scalars;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;

use super::format::own_string;
use super::value::Value;

/// Why a value could not be written.
pub(super) enum Unwritten {
    /// The format has no spelling for it. Most of the functions then give an empty string, as in Go.
    Impossible(&'static str),
    /// The rendering has passed one of its limits.
    Limit(String),
}

impl From<String> for Unwritten {
    fn from(message: String) -> Self {
        Self::Limit(message)
    }
}

impl Unwritten {
    pub fn message(self) -> String {
        match self {
            Self::Impossible(why) => why.to_owned(),
            Self::Limit(message) => message,
        }
    }
}

/// The string that stands for a value which is neither a string, a number, a list nor a map.
fn stand_in(value: &Value) -> String {
    match value {
        Value::Bytes(bytes) => BASE64_STANDARD.encode(bytes),
        Value::Time(time) => time.strftime("%Y-%m-%dT%H:%M:%S%.f%:z").to_string().replace("+00:00", "Z"),
        other => own_string(other).unwrap_or_default(),
    }
}

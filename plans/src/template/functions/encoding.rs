//! Base64, base32, digests, JSON and YAML.

use std::sync::Arc;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use data_encoding::BASE32;
use gotmpl::Value;
use serde_json::Value as Json;
use sha2::{Digest, Sha256};

use super::text::strings;
use super::{Function, exactly, string};
use crate::yaml;

pub(super) const ALL: &[(&str, Function)] = &[
    ("b64enc", |a| strings(a).and_then(|[text]| string(BASE64_STANDARD.encode(text)))),
    // sprig renders its error message in place of the text. A broken config helps nobody.
    ("b64dec", |a| {
        let [text] = strings(a)?;
        let bytes =
            BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).map_err(|_| "the value is not base64")?;
        string(String::from_utf8(bytes).map_err(|_| "the decoded value is not UTF-8 text")?)
    }),
    ("b32enc", |a| strings(a).and_then(|[text]| string(BASE32.encode(text.as_bytes())))),
    ("b32dec", |a| {
        let bytes = BASE32.decode(strings::<1>(a)?[0].as_bytes()).map_err(|_| "the value is not base32")?;
        string(String::from_utf8(bytes).map_err(|_| "the decoded value is not UTF-8 text")?)
    }),
    ("adler32sum", |a| {
        strings(a).and_then(|[text]| string(adler2::adler32_slice(text.as_bytes()).to_string()))
    }),
    ("sha1sum", |a| strings(a).and_then(|[text]| string(hex::encode(sha1::Sha1::digest(text))))),
    ("sha256sum", |a| strings(a).and_then(|[text]| string(hex::encode(Sha256::digest(text))))),
    ("toYaml", |a| exactly(a).and_then(|[value]| string(yaml::to_string(&to_json(value))))),
    ("toJson", |a| exactly(a).and_then(|[value]| string(html_safe(&to_json(value).to_string())))),
    ("toPrettyJson", |a| exactly(a).and_then(|[value]| string(html_safe(&format!("{:#}", to_json(value)))))),
];

/// Go's JSON escapes these, which can only occur inside strings.
fn html_safe(json: &str) -> String {
    json.replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026")
}

pub fn from_json(json: &Json) -> Value {
    match json {
        Json::Null => Value::Nil,
        Json::Bool(flag) => Value::Bool(*flag),
        Json::Number(n) => n.as_i64().map_or_else(|| Value::Float(n.as_f64().unwrap_or(0.0)), Value::Int),
        Json::String(text) => Value::String(text.as_str().into()),
        Json::Array(items) => Value::List(items.iter().map(from_json).collect()),
        Json::Object(map) => {
            Value::Map(Arc::new(map.iter().map(|(k, v)| (k.as_str().into(), from_json(v))).collect()))
        }
    }
}

fn to_json(value: &Value) -> Json {
    match value {
        Value::Nil | Value::Function(_) => Json::Null,
        Value::Bool(flag) => (*flag).into(),
        Value::Int(number) => (*number).into(),
        Value::Uint(number) => (*number).into(),
        Value::Float(number) if number.fract() == 0.0 && number.abs() < 1e15 => (*number as i64).into(),
        Value::Float(number) => (*number).into(),
        Value::String(text) => text.as_ref().into(),
        Value::List(items) => items.iter().map(to_json).collect(),
        Value::Map(map) => map.iter().map(|(key, item)| (key.to_string(), to_json(item))).collect(),
    }
}

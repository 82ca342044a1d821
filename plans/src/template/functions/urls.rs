//! Takes URLs apart, and puts them together.

use std::sync::LazyLock;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use regex::Regex;

use super::Arity::Exactly;
use super::call::mismatch;
use super::{Call, Outcome, Plain, string};
use crate::template::value::{MapKind, Value};

pub(super) const SHARED: &[Plain] =
    &[("urlParse", Exactly(1), |c| url_parts(&c.str(0)?)), ("urlJoin", Exactly(1), url_of)];

/// Go takes a URL apart as RFC 3986 does. The `url` crate would tidy it, and drop a default port.
fn url_parts(text: &str) -> Outcome {
    static URL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(?:([A-Za-z][A-Za-z0-9+.-]*):)?(?://(?:([^/?#]*)@)?((\[[^\]]*\]|[^/?#:]*)(?::[0-9]*)?))?([^?#]*)(?:\?([^#]*))?(?:#(.*))?$").expect("a fixed pattern")
    });
    let found = URL.captures(text).ok_or("this is not a URL")?;
    let [scheme, userinfo, host, hostname, path, query, fragment] =
        std::array::from_fn(|at| found.get(at + 1).map_or("", |part| part.as_str()));
    let is_rooted = path.is_empty() || path.starts_with('/');
    if found.get(3).is_some() && !is_rooted {
        return Err("the URL's port is not a number".into());
    }
    let (path, opaque) = if scheme.is_empty() || is_rooted { (path, "") } else { ("", path) };
    let [path, fragment] = [path, fragment].map(|part| percent_decode_str(part).decode_utf8_lossy());
    let parts = [
        ("scheme", &*scheme.to_lowercase()),
        ("userinfo", userinfo),
        ("host", host),
        ("hostname", hostname.trim_matches(['[', ']'])),
        ("path", &path),
        ("opaque", opaque),
        ("query", query),
        ("fragment", &fragment),
    ];
    Ok(Value::record(MapKind::Any, parts.map(|(key, text)| (key, Value::text(text)))))
}

fn url_of(call: &Call) -> Outcome {
    const FRAGMENT: &AsciiSet = &CONTROLS
        .add(b' ')
        .add(b'"')
        .add(b'#')
        .add(b'%')
        .add(b'<')
        .add(b'>')
        .add(b'\\')
        .add(b'^')
        .add(b'`')
        .add(b'{')
        .add(b'|')
        .add(b'}');
    const PATH: &AsciiSet = &FRAGMENT.add(b'?');
    let map = call.map(0)?;
    let parts = map.entries();
    let part = |key: &str| match parts.get(key.as_bytes()) {
        None => Ok(""),
        Some(Value::Text(text)) => str::from_utf8(text).map_err(|_| format!("the {key} is not text")),
        Some(other) => Err(mismatch("a string", other)),
    };
    let between = |before: &str, text: &str, after: &str| {
        if text.is_empty() { String::new() } else { format!("{before}{text}{after}") }
    };
    let scheme = between("", part("scheme")?, ":");
    let path = utf8_percent_encode(part("path")?, PATH).to_string();
    let authority = between("", part("userinfo")?, "@") + part("host")?;
    let rest = match part("opaque")? {
        "" if authority.is_empty() && scheme.is_empty() => path,
        "" if authority.is_empty() || path.starts_with('/') => between("//", &(authority + &path), ""),
        "" => format!("//{authority}{}", between("/", &path, "")),
        opaque => opaque.into(),
    };
    let fragment = utf8_percent_encode(part("fragment")?, FRAGMENT).to_string();
    string([scheme, rest, between("?", part("query")?, ""), between("#", &fragment, "")].concat())
}

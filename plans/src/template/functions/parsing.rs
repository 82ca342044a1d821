//! Regular expressions, versions and URLs.

use std::sync::LazyLock;

use gotmpl::Value;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use regex::{Captures, NoExpand, Regex, RegexBuilder};

use super::text::strings;
use super::{Function, Outcome, exactly, int_of, list, map, map_of, meter, record, str_of, string};
use crate::version::{Range, Version};

pub(super) const ALL: &[(&str, Function)] = &[
    ("regexMatch", |a| {
        strings(a).and_then(|[pattern, text]| Ok(Value::Bool(regex(pattern)?.is_match(text))))
    }),
    ("regexFind", |a| {
        strings(a)
            .and_then(|[pattern, text]| string(regex(pattern)?.find(text).map_or("", |found| found.as_str())))
    }),
    ("regexFindAll", |a| {
        let (regex, text, count) = counted(a)?;
        texts(regex.find_iter(text).take(count).map(|found| found.as_str()))
    }),
    ("regexSplit", |a| {
        let (regex, text, count) = counted(a)?;
        // Go makes no part before or after an empty match at either end.
        let is_edge = |part: &&str| {
            part.is_empty()
                && regex.is_match("")
                && [text.as_ptr(), text[text.len()..].as_ptr()].contains(&part.as_ptr())
        };
        texts(regex.splitn(text, count).filter(|part| text.is_empty() || !is_edge(part)))
    }),
    ("regexReplaceAll", |a| {
        let [pattern, text, new] = strings(a)?;
        let regex = regex(pattern)?;
        let mut size = 0usize;
        for found in regex.find_iter(text) {
            size = size.saturating_add(new.len() + found.len().saturating_mul(new.matches('$').count()));
            meter::room_for(size, 1)?;
        }
        string(regex.replace_all(text, new))
    }),
    ("regexReplaceAllLiteral", |a| {
        let [pattern, text, new] = strings(a)?;
        let regex = regex(pattern)?;
        meter::room_for(regex.find_iter(text).count(), new.len())?;
        string(regex.replace_all(text, NoExpand(new)))
    }),
    ("semver", |a| {
        let version = Version::new(strings::<1>(a)?[0]);
        let parsed = version.semver().ok_or("this is not a version")?;
        let numbers = [("Major", parsed.major), ("Minor", parsed.minor), ("Patch", parsed.patch)];
        let texts = [
            ("Prerelease", parsed.pre.as_str()),
            ("Metadata", parsed.build.as_str()),
            ("Original", version.as_str()),
            ("String", &parsed.to_string()),
        ];
        let numbers = numbers.map(|(key, number)| (key, Value::Int(number as i64)));
        map(numbers.into_iter().chain(texts.map(|(key, text)| (key, Value::String(text.into())))))
    }),
    ("semverCompare", |a| {
        let [range, version] = strings(a)?;
        let range = Range::parse(range).map_err(|_| "this is not a version range")?;
        let version = Version::new(version);
        version.semver().ok_or("this is not a version")?;
        Ok(Value::Bool(range.admits(&version)))
    }),
    ("urlParse", |a| url_parts(strings::<1>(a)?[0])),
    ("urlJoin", url_of),
];

fn regex(pattern: &str) -> Result<Regex, String> {
    // Go's classes are ASCII, where Rust's take in all of Unicode.
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\\.").expect("a fixed pattern"));
    let ascii = ESCAPE.replace_all(pattern, |escape: &Captures| {
        let classes = [
            (r"\d", "[0-9]"),
            (r"\D", "[^0-9]"),
            (r"\w", "[[:word:]]"),
            (r"\W", "[[:^word:]]"),
            (r"\s", r"[\t\n\f\r ]"),
            (r"\S", r"[^\t\n\f\r ]"),
        ];
        classes
            .iter()
            .find(|(class, _)| *class == &escape[0])
            .map_or(&escape[0], |(_, ascii)| ascii)
            .to_owned()
    });
    meter::one_of(2000, "use a regular expression")?;
    RegexBuilder::new(&ascii)
        .size_limit(1 << 18)
        .build()
        .map_err(|_| "the regular expression is not valid, or too large".into())
}

fn counted(args: &[Value]) -> Result<(Regex, &str, usize), String> {
    let [pattern, text, count] = exactly(args)?;
    Ok((regex(str_of(pattern)?)?, str_of(text)?, usize::try_from(int_of(count)?).unwrap_or(usize::MAX)))
}

fn texts<'a>(parts: impl Iterator<Item = &'a str>) -> Outcome {
    let each =
        |(count, part): (usize, &str)| meter::room_for(count, size_of::<Value>()).and_then(|()| string(part));
    list(parts.enumerate().map(each).collect::<Result<Vec<_>, _>>()?)
}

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
    record([
        ("scheme", &scheme.to_lowercase()),
        ("userinfo", userinfo),
        ("host", host),
        ("hostname", hostname.trim_matches(['[', ']'])),
        ("path", &path),
        ("opaque", opaque),
        ("query", query),
        ("fragment", &fragment),
    ])
}

fn url_of(args: &[Value]) -> Outcome {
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
    let parts = map_of(&exactly::<1>(args)?[0])?;
    let part = |key: &str| parts.get(key).map_or(Ok(""), str_of);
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

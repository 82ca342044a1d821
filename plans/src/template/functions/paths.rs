//! Paths with slashes, as Go's package `path` treats them. No file is looked at.

use super::Arity::Exactly;
use super::{Plain, boolean, string};

pub(super) const FOR_CHARTS: &[Plain] = &[
    ("base", Exactly(1), |c| string(base(&c.str(0)?))),
    ("dir", Exactly(1), |c| {
        let path = c.str(0)?;
        string(clean(&path[..path.rfind('/').map_or(0, |slash| slash + 1)]))
    }),
    ("clean", Exactly(1), |c| string(clean(&c.str(0)?))),
    ("ext", Exactly(1), |c| {
        let path = c.str(0)?;
        string(path.rfind('.').map(|dot| &path[dot..]).filter(|it| !it.contains('/')).unwrap_or_default())
    }),
    ("isAbs", Exactly(1), |c| boolean(c.bytes(0)?.starts_with(b"/"))),
];

fn base(path: &str) -> &str {
    let last = path.rsplit('/').find(|part| !part.is_empty());
    last.unwrap_or(if path.is_empty() { "." } else { "/" })
}

fn clean(path: &str) -> String {
    let is_rooted = path.starts_with('/');
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => _ = parts.pop(),
            ".." if is_rooted => {}
            name => parts.push(name),
        }
    }
    match parts.join("/") {
        joined if is_rooted => format!("/{joined}"),
        joined if joined.is_empty() => ".".into(),
        joined => joined,
    }
}

//! Reads KUDO's and Helm's `index.yaml`.
//!
//! Ours add `declares` to each entry, which KUDO ignores. It has the package's channels, edges and relations,
//! so that choosing a version needs no tarball but the chosen one.

use std::sync::Arc;

use phaseline_plans::chart;
use phaseline_plans::compile::listing;
use phaseline_plans::package::{is_url, text_of};
use phaseline_plans::problem::Problem;
use phaseline_plans::yaml::{self, Content, Node};
use url::Url;

use super::fetch::{Fetcher, locate, shown};
use super::offer::{Offer, Origin, description};
use crate::base::error::{Refusal, RefusalKind};

/// `address` may be that of the folder which holds the index, as KUDO's repositories are named.
pub(super) fn read(fetcher: &Fetcher, address: &str) -> Result<Vec<Result<Offer, Problem>>, Refusal> {
    let mut url = locate(address)?;
    if is_url(address) && !url.path().ends_with(".yaml") && !url.path().ends_with(".yml") {
        url.set_path(&format!("{}/index.yaml", url.path().trim_end_matches('/')));
    }
    let name = shown(&url);
    let (bytes, base) = fetcher.read(&url)?;
    let unusable = |problem| Refusal {
        kind: RefusalKind::Unavailable,
        ..Refusal::invalid("the catalog cannot be read", vec![problem])
    };
    let text = text_of(&name, bytes).map_err(unusable)?;
    let root = yaml::parse(&text).map_err(|error| unusable(error.in_file(&name)))?;
    let packages = match root.get("entries").map(|entries| &entries.content) {
        Some(Content::Map(packages)) => &packages[..],
        None if root.get("apiVersion").and_then(Node::text) == Some("v1") => &[],
        _ => {
            return Err(unusable(Problem::new(
                name,
                None,
                "this is not an index: it has no map of `entries`",
            )));
        }
    };
    let entries = packages.iter().flat_map(|package| match &package.value.content {
        Content::List(versions) => &versions[..],
        _ if package.value.is_null() => &[],
        _ => std::slice::from_ref(&package.value),
    });
    Ok(entries
        .map(|entry| offer(entry, &base).map_err(|why| Problem::new(&name, Some(entry.line), why)))
        .collect())
}

fn offer(entry: &Node, base: &Url) -> Result<Offer, String> {
    let declares = entry.get("declares");
    // KUDO's entries have an `operatorVersion`, or at first a `version` and no `apiVersion`.
    let is_chart = entry.get("operatorVersion").is_none() && entry.get("apiVersion").is_some();
    let listing = Arc::new(match is_chart {
        true => chart::listing(entry).map_err(|error| error.message)?,
        false => listing(entry, declares).map_err(|problem| problem.message)?,
    });
    let Some(Content::List(urls)) = entry.get("urls").map(|urls| &urls.content) else {
        return Err(format!("{listing} has no list of `urls`"));
    };
    // An index on a server has no say over the files of this machine.
    let urls = urls
        .iter()
        .filter_map(|url| base.join(url.text()?).ok())
        .filter(|url| is_url(url.as_str()) || url.scheme() == base.scheme());
    let sha256 = entry.get("digest").and_then(Node::text).filter(|digest| !digest.is_empty());
    let sha256 = sha256.map(|digest| digest.trim_start_matches("sha256:").to_ascii_lowercase());
    if sha256.as_ref().is_some_and(|digest| !digest.chars().all(|c| c.is_ascii_hexdigit())) {
        return Err(format!("the digest of {listing} is not a SHA-256 in hexadecimal"));
    }
    Ok(Offer {
        listing,
        description: description(entry),
        origin: Origin::Indexed { urls: urls.collect(), sha256, declared: is_chart || declares.is_some() },
    })
}

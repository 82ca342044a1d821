//! Reads one entry of an index, which is one version of a package.

use std::sync::Arc;

use phaseline_plans::chart;
use phaseline_plans::compile::listing;
use phaseline_plans::package::is_url;
use phaseline_plans::yaml::{Content, Node};
use url::Url;

use crate::base::catalog::offer::{Offer, Origin, description};

/// The addresses of an index, against which its relative URLs are resolved.
pub(super) struct Bases {
    pub asked: Url,
    /// Where the index came from after any redirects.
    pub answered: Url,
}

impl Bases {
    /// The addresses to try for a URL in the index, in order.
    ///
    /// Helm resolves a URL against the address that it asked for, and keeps that address's query, which may hold
    /// a token. A repository that has moved needs the address that has answered instead.
    fn resolve(&self, url: &str, is_chart: bool) -> Vec<Url> {
        let mut as_helm_does = self.asked.join(url).ok();
        if let Some(joined) = &mut as_helm_does
            && Url::parse(url).is_err()
            && joined.origin() == self.asked.origin()
            && self.asked.query().is_some()
        {
            joined.set_query(self.asked.query());
        }
        let mut both = [as_helm_does, self.answered.join(url).ok()];
        if !is_chart {
            both.reverse();
        }
        let mut urls: Vec<_> = both.into_iter().flatten().collect();
        urls.dedup();
        // An index on a server has no say over the files of this machine.
        urls.retain(|url| is_url(url.as_str()) || url.scheme() == self.asked.scheme());
        urls
    }
}

pub(super) fn offer(entry: &Node, bases: &Bases) -> Result<Offer, String> {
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
    let mut urls: Vec<_> =
        urls.iter().filter_map(Node::text).flat_map(|url| bases.resolve(url, is_chart)).collect();
    urls.shrink_to_fit();
    let sha256 = entry.get("digest").and_then(Node::text).filter(|digest| !digest.is_empty());
    let sha256 = sha256.map(|digest| digest.trim_start_matches("sha256:").to_ascii_lowercase());
    if sha256.as_ref().is_some_and(|digest| !digest.chars().all(|c| c.is_ascii_hexdigit())) {
        return Err(format!("the digest of {listing} is not a SHA-256 in hexadecimal"));
    }
    Ok(Offer {
        listing,
        description: description(entry),
        origin: Origin::Indexed { urls, sha256, declared: is_chart || declares.is_some() },
    })
}

/// About how much memory the [`offer`] of an entry takes, beyond the text that it copies from the entry.
pub(super) fn bytes_kept(entry: &Node, bases: &Bases) -> usize {
    const OFFER_BYTES: usize = 512;
    const ITEM_BYTES: usize = 128;
    let url_bytes = 2 * size_of::<Url>() + bases.asked.as_str().len() + bases.answered.as_str().len();
    let count_under = |key| entry.get(key).map_or(0, count_of_scalars);
    OFFER_BYTES + count_under("urls") * url_bytes + count_under("declares") * ITEM_BYTES
}

fn count_of_scalars(node: &Node) -> usize {
    match &node.content {
        Content::Scalar { .. } => 1,
        Content::List(items) => items.iter().map(count_of_scalars).sum(),
        Content::Map(entries) => entries.iter().map(|entry| count_of_scalars(&entry.value)).sum(),
    }
}

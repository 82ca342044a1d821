//! Reads KUDO's and Helm's `index.yaml`.
//!
//! Ours add `declares` to each entry, which KUDO ignores. It has the package's channels, edges and relations,
//! so that choosing a version needs no tarball but the chosen one.

mod entry;
mod json;
mod pieces;

use phaseline_plans::memory::Budget;
use phaseline_plans::package::{is_url, text_of};
use phaseline_plans::problem::Problem;
use phaseline_plans::yaml::{self, Content, Node};

use self::entry::Bases;
use self::pieces::Piece;
use super::fetch::{Fetcher, locate, shown};
use super::offer::Offer;
use crate::base::error::{Refusal, RefusalKind};

/// An index past either of these is refused.
const MAX_ENTRIES: usize = 200_000;
const MEBIBYTES_FOR_THE_OFFERS: usize = 128;
/// An index past either of these is read whole.
const MEBIBYTES_FOR_A_PIECE: usize = 4;
const MEBIBYTES_FOR_THE_OUTLINE: usize = 24;

/// An entry that is broken is a problem of its own, and does not spoil the others.
type Offers = Vec<Result<Offer, Problem>>;

/// `address` may be that of the folder which holds the index, as KUDO's repositories are named.
pub(super) fn read(fetcher: &Fetcher, address: &str) -> Result<Offers, Refusal> {
    let mut asked = locate(address)?;
    if is_url(address) && !asked.path().ends_with(".yaml") && !asked.path().ends_with(".yml") {
        asked.set_path(&format!("{}/index.yaml", asked.path().trim_end_matches('/')));
    }
    let name = shown(&asked);
    let (bytes, answered) = fetcher.read(&asked)?;
    let unusable = |problem| Refusal {
        kind: RefusalKind::Unavailable,
        ..Refusal::invalid("the catalog cannot be read", vec![problem])
    };
    let mut text = text_of(&name, bytes).map_err(unusable)?;
    let pieces = if json::is_json(&text) {
        text = json::as_yaml(&text);
        pieces::of_json(&text, MAX_ENTRIES)
    } else {
        pieces::of_yaml(&text, MAX_ENTRIES)
    };
    let index = Index { name, text, bases: Bases { asked, answered } };
    let pieces = pieces.ok_or_else(|| unusable(index.too_large()))?;
    match index.read_in_pieces(&pieces).map_err(unusable)? {
        Some(offers) => Ok(offers),
        None => index.read_whole().map_err(unusable),
    }
}

struct Index {
    name: String,
    text: String,
    bases: Bases,
}

impl Index {
    /// This reads any layout and finds any fault, but only within the limit for one YAML document.
    fn read_whole(&self) -> Result<Offers, Problem> {
        let root = yaml::parse(&self.text).map_err(|error| error.in_file(&self.name))?;
        let no_index = || Problem::new(&self.name, None, "this is not an index: it has no map of `entries`");
        Ok(entries(&root).ok_or_else(no_index)?.map(|entry| self.offer(entry, entry.line)).collect())
    }

    /// `None` unless the pieces are exactly the entries, and each of them parses alone within the limits.
    fn read_in_pieces(&self, pieces: &[Piece]) -> Result<Option<Offers>, Problem> {
        if pieces.is_empty() || !self.has_as_its_entries(pieces) {
            return Ok(None);
        }
        let kept = Budget::of_mebibytes(MEBIBYTES_FOR_THE_OFFERS);
        // Without an anchor, parsing takes time in proportion to the text. Entries with one share a budget.
        let for_anchors = Budget::default();
        let mut offers = Vec::with_capacity(pieces.len());
        let mut line = 1;
        let mut counted_to = 0;
        for piece in pieces {
            line += self.text[counted_to..piece.start()].matches('\n').count();
            counted_to = piece.start();
            let document = piece.document(&self.text);
            let own = Budget::of_mebibytes(MEBIBYTES_FOR_A_PIECE);
            let budget = if may_have_an_anchor(&document) { &for_anchors } else { &own };
            let Ok(entry) = yaml::parse_within(&document, budget) else { return Ok(None) };
            if !kept.spend(entry::bytes_kept(&entry, &self.bases)) {
                return Err(self.too_large());
            }
            offers.push(self.offer(&entry, line));
        }
        Ok(Some(offers))
    }

    fn too_large(&self) -> Problem {
        let limits =
            format!("{MAX_ENTRIES} entries, which may take {MEBIBYTES_FOR_THE_OFFERS} MiB of memory");
        Problem::new(&self.name, None, format!("the index is too large: it may have {limits}"))
    }

    fn has_as_its_entries(&self, pieces: &[Piece]) -> bool {
        let budget = Budget::of_mebibytes(MEBIBYTES_FOR_THE_OUTLINE);
        let Ok(outline) = yaml::parse_within(&pieces::outline(&self.text, pieces), &budget) else {
            return false;
        };
        let expected = (0..pieces.len()).map(|number| Some(pieces::placeholder(number)));
        entries(&outline)
            .is_some_and(|entries| entries.map(|entry| entry.text().map(str::to_owned)).eq(expected))
    }

    fn offer(&self, entry: &Node, line: usize) -> Result<Offer, Problem> {
        entry::offer(entry, &self.bases).map_err(|why| Problem::new(&self.name, Some(line), why))
    }
}

/// Every version of every package. `None` if the document is no index.
fn entries(root: &Node) -> Option<impl Iterator<Item = &Node>> {
    let packages = match root.get("entries").map(|entries| &entries.content) {
        Some(Content::Map(packages)) => &packages[..],
        None if root.get("apiVersion").and_then(Node::text) == Some("v1") => &[],
        _ => return None,
    };
    Some(packages.iter().flat_map(|package| match &package.value.content {
        Content::List(versions) => &versions[..],
        _ if package.value.is_null() => &[],
        _ => std::slice::from_ref(&package.value),
    }))
}

/// An anchor's `&` begins a word. That of `R & D` or `Redis&reg;` does not.
fn may_have_an_anchor(yaml: &str) -> bool {
    yaml.match_indices('&').any(|(at, _)| {
        !yaml[..at].ends_with(|c: char| c.is_ascii_alphanumeric()) && !yaml[at + 1..].starts_with(' ')
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const ENTRY: &str = "{apiVersion: v2, name: a, version: 1.0.0, urls: [a.tgz]}";

    fn index(text: &str) -> Index {
        let url = url::Url::parse("https://charts.example/index.yaml").unwrap();
        Index { name: "index".into(), text: text.into(), bases: Bases { asked: url.clone(), answered: url } }
    }

    fn summary(offers: Offers) -> Vec<String> {
        let describe = |offer: Result<Offer, Problem>| match offer {
            Ok(offer) => format!("{} {:?}", offer.listing, offer.description),
            Err(problem) => problem.to_string(),
        };
        offers.into_iter().map(describe).collect()
    }

    fn in_pieces(text: &str) -> Option<Vec<String>> {
        index(text).read_in_pieces(&pieces::of_yaml(text, MAX_ENTRIES)?).unwrap().map(summary)
    }

    #[test]
    fn pieces_give_the_same_offers_and_lines_as_the_whole() {
        let text = format!(
            "entries:\n  a:\n  - apiVersion: v2\n    description: |\n      one\n\n      - two\n# note\n    name: a\n    \
             urls:\n    - a.tgz\n    version: 2.0.0\n  - name: broken\n  none:\n  b:\n    - {ENTRY}\ngenerated: now"
        );
        for text in [text.replace('\n', "\r\n"), text] {
            let whole = summary(index(&text).read_whole().unwrap());
            assert_eq!(whole.len(), 3);
            assert_eq!(in_pieces(&text), Some(whole));
        }
    }

    #[test]
    fn a_layout_that_cannot_be_cut_is_left_to_be_read_whole() {
        for text in [
            format!("entries:\n  a:\n  - &first {ENTRY}\n  - *first\n"),
            format!("entries:\n  a:\n  - {ENTRY}\n  b: [{ENTRY}]\n"),
            format!("note: |\n  - no entry\nentries:\n  a:\n  - {ENTRY}\n  - {ENTRY}\n"),
            format!("entries:\n  a:\n  - name: a\n    description: 'one\n  - two'\n  - {ENTRY}\n"),
        ] {
            assert_eq!(in_pieces(&text), None, "{text}");
            assert_eq!(index(&text).read_whole().unwrap().len(), 2, "{text}");
        }
    }

    #[test]
    fn aliases_that_are_spread_over_many_entries_are_refused() {
        let levels: String = (0..7).map(|n| format!(", a{0}: &a{0} [*a{n}, *a{n}, *a{n}]", n + 1)).collect();
        let text = format!("entries:\n  a:\n{}", format!("  - {{a0: &a0 x{levels}}}\n").repeat(1000));
        assert_eq!(in_pieces(&text), None);
        assert!(index(&text).read_whole().is_err_and(|problem| problem.message.contains("too large")));
    }

    #[test]
    fn json_is_cut_into_its_entries_and_may_have_what_yaml_may_not() {
        let entry =
            r#"{"apiVersion": "v2", "name": "a", "version": "1.0.0", "urls": [], "description": "TEXT"}"#
                .replace("TEXT", "\\ud83d\\ude00 \\ud83d \\\\ud83d \\\"]}\u{7f}\\u00e9");
        let text = json::as_yaml(&format!(r#"{{"entries":{{"a":[{entry},{entry}]}}}}"#));
        let offers =
            index(&text).read_in_pieces(&pieces::of_json(&text, MAX_ENTRIES).unwrap()).unwrap().unwrap();
        let descriptions: Vec<_> = offers.into_iter().map(|offer| offer.unwrap().description).collect();
        assert_eq!(descriptions, ["😀 \u{fffd} \\ud83d \"]} é"; 2]);
    }
}

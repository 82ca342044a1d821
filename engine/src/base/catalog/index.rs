//! KUDO's and Helm's `index.yaml`. Ours add `declares` to each entry, which KUDO ignores: the package's
//! channels, edges and relations, so that choosing a version needs no tarball but the chosen one.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use phaseline_plans::chart;
use phaseline_plans::compile::{AnyKind, compile, listing};
use phaseline_plans::package::{Location, archive, is_url, text_of};
use phaseline_plans::problem::Problem;
use phaseline_plans::version::{Declarations, Relation};
use phaseline_plans::yaml::{self, Content, Node};
use serde_json::{Value, json};
use url::Url;

use super::fetch::{Fetcher, locate, shown};
use super::folder;
use super::offer::{Offer, Origin, description};
use crate::base::error::{Refusal, RefusalKind};

/// `address` may be that of the folder which holds the index, as KUDO's repositories are named.
pub(super) fn read(fetcher: &Fetcher, address: &str) -> Result<Vec<Result<Offer, Problem>>, Refusal> {
    let mut url = locate(address)?;
    if is_url(address) && !url.path().ends_with(".yaml") && !url.path().ends_with(".yml") {
        url.set_path(&format!("{}/index.yaml", url.path().trim_end_matches('/')));
    }
    let (name, (bytes, base)) = (shown(&url), fetcher.read(&url)?);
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

/// The result of [`index`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Index {
    /// The text for `index.yaml`.
    pub yaml: String,
    /// How many versions it lists.
    pub versions: usize,
    /// What was left out, and why.
    pub warnings: Vec<String>,
}

/// Lists the tarballs under a folder. Their URLs are relative, unless `url` says where the folder
/// is served; KUDO can fetch only absolute ones.
pub fn index(folder: &Path, url: Option<&str>) -> Result<Index, Refusal> {
    let folder = std::path::absolute(folder).unwrap_or_else(|_| folder.to_owned());
    let root = Url::from_directory_path(&folder)
        .map_err(|()| Refusal::new(RefusalKind::Unavailable, format!("{folder:?} is not a path")))?;
    let mut entries = Vec::new();
    let mut warnings = Vec::new();
    for path in folder::packages(&folder)? {
        match path.and_then(|path| entry(&path, &root, url)) {
            Ok((offer, _))
                if entries.iter().any(|(other, _): &(Offer, _)| other.listing.is(&offer.listing)) =>
            {
                warnings.push(format!("left out a second tarball of {}", offer.listing));
            }
            Ok(entry) => entries.push(entry),
            Err(problem) => warnings.push(format!("left out {problem}")),
        }
    }
    entries.sort_by(|(a, _), (b, _)| b.listing.precedence().cmp(&a.listing.precedence()));
    let versions = entries.len();
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    for (offer, entry) in entries {
        by_name.entry(offer.listing.name.clone()).or_default().push(entry);
    }
    Ok(Index {
        yaml: format!("{}\n", yaml::to_string(&json!({"apiVersion": "v1", "entries": by_name})).trim_end()),
        versions,
        warnings,
    })
}

fn entry(path: &Path, root: &Url, served_at: Option<&str>) -> Result<(Offer, Value), Problem> {
    let fault = |why: String| Problem::new(path.display().to_string(), None, why);
    if !folder::is_tarball(path) {
        return Err(fault("an index lists tarballs, which `package create` makes".into()));
    }
    let file = locate(&path.to_string_lossy()).map_err(|refusal| fault(refusal.message))?;
    let (bytes, _) = Fetcher::default().read(&file).map_err(|refusal| fault(refusal.message))?;
    let location = Location::unpack(&path.display().to_string(), &bytes[..])?;
    if let Some(problem) =
        compile(&location.load()?, &AnyKind).err().and_then(|problems| problems.into_iter().next())
    {
        return Err(fault(problem.to_string()));
    }
    let (offer, manifest) = Offer::read(&location, Origin::Path(path.to_owned()))?;
    let relative = root.make_relative(&file).unwrap_or_default();
    let maintainers = match manifest.get("maintainers").map(|maintainers| &maintainers.content) {
        Some(Content::List(people)) => people.iter().map(|person| compact(json!({"name": person.get("name").unwrap_or(person).text(), "email": person.get("email").and_then(Node::text)}))).collect(),
        _ => Vec::new(),
    };
    let mut entry = compact(json!({
        "name": offer.listing.name,
        "operatorVersion": offer.listing.version.as_str(),
        "appVersion": offer.listing.app_version.as_ref().map(|app| app.as_str()),
        "description": offer.description,
        "maintainers": maintainers,
        "urls": [served_at.map_or(relative.clone(), |url| format!("{}/{relative}", url.trim_end_matches('/')))],
        "digest": archive::sha256(&bytes),
    }));
    if let (true, Some(fields)) = (offer.listing.declares.is_chart, entry.as_object_mut()) {
        let version = fields.remove("operatorVersion").unwrap_or_default();
        fields.insert("version".into(), version);
        fields.insert(
            "apiVersion".into(),
            manifest.get("apiVersion").and_then(Node::text).unwrap_or("v1").into(),
        );
    } else {
        entry["declares"] = declared(&offer.listing.declares);
    }
    Ok((offer, entry))
}

fn declared(declares: &Declarations) -> Value {
    let relations = |relations: &[Relation]| -> Vec<_> {
        relations.iter().map(|rule| compact(json!({"package": rule.package, "version": rule.version.as_ref().map(ToString::to_string)}))).collect()
    };
    compact(json!({
        "channels": declares.channels,
        "replaces": declares.replaces.as_ref().map(ToString::to_string),
        "skips": declares.skips.iter().map(ToString::to_string).collect::<Vec<_>>(),
        "skipRange": declares.skip_range.as_ref().map(ToString::to_string),
        "requires": relations(&declares.requires),
        "conflicts": relations(&declares.conflicts),
    }))
}

/// Drops the fields that say nothing.
fn compact(mut map: Value) -> Value {
    if let Some(fields) = map.as_object_mut() {
        fields.retain(|_, value| !(value.is_null() || *value == "" || *value == json!([])));
    }
    map
}

//! Makes the `index.yaml` for a folder of tarballs.

use std::collections::BTreeMap;
use std::path::Path;

use phaseline_plans::compile::{AnyKind, compile};
use phaseline_plans::package::{Location, archive};
use phaseline_plans::problem::Problem;
use phaseline_plans::version::{Declarations, Relation};
use phaseline_plans::yaml::{self, Content, Node};
use serde_json::{Value, json};
use url::Url;

use super::fetch::{Fetcher, locate};
use super::folder;
use super::offer::{Offer, Origin};
use crate::base::error::{Refusal, RefusalKind};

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
        Some(Content::List(people)) => people.iter().map(maintainer).collect(),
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
    if offer.listing.declares.is_chart
        && let Some(fields) = entry.as_object_mut()
    {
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

/// A maintainer is either a name, or a map with a name and an address.
fn maintainer(person: &Node) -> Value {
    let name = person.get("name").unwrap_or(person).text();
    compact(json!({"name": name, "email": person.get("email").and_then(Node::text)}))
}

fn declared(declares: &Declarations) -> Value {
    let relation = |rule: &Relation| {
        compact(json!({"package": rule.package, "version": rule.version.as_ref().map(ToString::to_string)}))
    };
    let relations = |rules: &[Relation]| rules.iter().map(relation).collect::<Vec<_>>();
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

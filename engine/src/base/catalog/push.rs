//! Pushes a package to a registry.

use std::path::Path;

use phaseline_plans::compile::AnyKind;
use phaseline_plans::package::Location;
use serde_json::Value;

use super::pack::{pack, unreadable};
use super::{Offer, Origin, compiled, reference, registry};
use crate::base::error::{Refusal, RefusalKind};

/// The result of [`push`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Pushed {
    /// Where the package now is, with its version as the tag.
    pub address: String,
    /// Such as `sha256:…`. The address with `@` and this always gives the same package.
    pub digest: String,
}

/// Pushes a folder or a tarball to a catalog in a registry, such as `oci://HOST/charts`. Helm can pull a chart from there.
pub fn push(package: &Path, catalog: &str) -> Result<Pushed, Refusal> {
    let is_a_catalog = reference::as_name_in_catalog(&reference::within(catalog, "name")).is_some();
    let has_a_tag = catalog
        .trim_start_matches("oci://")
        .split_once('/')
        .is_some_and(|(_, path)| path.contains([':', '@']));
    if !is_a_catalog || has_a_tag {
        let message = "push to oci://HOST/PATH; the package's name and version are added to that";
        return Err(Refusal::new(RefusalKind::Other, message));
    }
    let tarball = match Location::open(package).map_err(Refusal::unreadable)? {
        Location::Folder(_) => pack(package)?.bytes,
        _ => std::fs::read(package).map_err(|error| unreadable(package, &error))?,
    };
    let location =
        Location::unpack(&package.display().to_string(), &tarball[..]).map_err(Refusal::unreadable)?;
    let listing = compiled(&location.load().map_err(Refusal::unreadable)?, &location, &AnyKind)?.listing;
    let (_, manifest) =
        Offer::read(&location, Origin::Open(location.clone())).map_err(Refusal::unreadable)?;
    let mut description = manifest.into_json();
    if listing.declares.is_chart {
        quote_scalars(&mut description);
    }
    // Either may be an unquoted number in the file.
    description["version"] = listing.version.as_str().into();
    description["appVersion"] = listing.app_version.as_ref().map_or("", |version| version.as_str()).into();
    let address =
        reference::with_version(&reference::within(catalog, &listing.name), listing.version.as_str());
    let digest = registry::push(&address, &tarball, &description.to_string(), listing.declares.is_chart);
    let refused =
        |why| Refusal::new(RefusalKind::Unavailable, format!("the package cannot be pushed: {why}"));
    Ok(Pushed { address, digest: digest.map_err(refused)? })
}

/// Helm reads a pushed chart's description into fields that are strings, all but two. It cannot pull a chart
/// that has a number or a boolean in one of them.
fn quote_scalars(value: &mut Value) {
    match value {
        Value::Bool(_) | Value::Number(_) => *value = value.to_string().into(),
        Value::Array(items) => items.iter_mut().for_each(quote_scalars),
        Value::Object(fields) => {
            for (key, field) in fields {
                match (key.to_ascii_lowercase().as_str(), field) {
                    ("deprecated" | "enabled", _) => {}
                    // An annotation may have any name, those two included.
                    ("annotations", Value::Object(annotations)) => {
                        annotations.values_mut().for_each(quote_scalars)
                    }
                    (_, field) => quote_scalars(field),
                }
            }
        }
        Value::Null | Value::String(_) => {}
    }
}

//! Addresses in a registry: `oci://HOST/PATH/NAME`, perhaps with `:TAG`, `@DIGEST` or both.

const SCHEME: &str = "oci://";

pub(crate) fn is_registry(address: &str) -> bool {
    address.starts_with(SCHEME)
}

/// For an address that names no tag and no digest: the catalog that it is in, and the package's name.
pub fn as_name_in_catalog(address: &str) -> Option<(&str, &str)> {
    let (path, name) = address.strip_prefix(SCHEME)?.trim_end_matches('/').rsplit_once('/')?;
    (!name.contains([':', '@'])).then_some((&address[..SCHEME.len() + path.len()], name))
}

/// The address of a package in a catalog, without a tag.
pub(super) fn within(catalog: &str, name: &str) -> String {
    format!("{}/{name}", catalog.trim_end_matches('/'))
}

/// A tag cannot hold a `+`, so Helm writes a version's as `_`.
pub(super) fn with_version(address: &str, version: &str) -> String {
    format!("{address}:{}", version.replace('+', "_"))
}

pub(super) fn version_of(tag: &str) -> String {
    tag.replace('_', "+")
}

//! One version of a package that a catalog offers, and where it can be had.

use std::path::PathBuf;
use std::sync::Arc;

use phaseline_plans::chart;
use phaseline_plans::compile::listing;
use phaseline_plans::package::{Location, Package};
use phaseline_plans::problem::Problem;
use phaseline_plans::spec::Tree;
use phaseline_plans::version::Listing;
use phaseline_plans::yaml::{self, Node};
use url::Url;

#[derive(Clone)]
pub(crate) struct Offer {
    pub listing: Arc<Listing>,
    pub description: String,
    pub origin: Origin,
}

#[derive(Clone)]
pub(crate) enum Origin {
    /// A folder or a tarball, which is read again if it is chosen.
    Path(PathBuf),
    Open(Location),
    /// An entry of an index. If `declared` is false, the index does not give the package's channels, edges
    /// and relations, and only the tarball has them.
    Indexed {
        urls: Vec<Url>,
        sha256: Option<String>,
        declared: bool,
    },
    /// What an instance has now.
    Pinned(Arc<Tree>),
}

impl Offer {
    pub fn pinned(tree: &Arc<Tree>) -> Self {
        Self {
            listing: tree.operator.listing.clone(),
            description: String::new(),
            origin: Origin::Pinned(tree.clone()),
        }
    }

    pub(super) fn in_memory(package: Package) -> Result<Self, Problem> {
        let location = Location::Memory(package);
        Ok(Self::read(&location, Origin::Open(location.clone()))?.0)
    }

    /// Reads no more than the package's `operator.yaml` or `Chart.yaml`.
    pub(super) fn read(location: &Location, origin: Origin) -> Result<(Self, Node), Problem> {
        let file = location.file(location.manifest_file());
        let root = yaml::parse(&location.manifest()?).map_err(|error| error.in_file(&file))?;
        let listing = match location.is_chart() {
            true => chart::listing(&root).map_err(|error| error.in_file(&file))?,
            false => listing(&root, Some(&root))
                .map_err(|problem| Problem::new(file, problem.line, problem.message))?,
        };
        Ok((Self { listing: Arc::new(listing), description: description(&root), origin }, root))
    }
}

pub(super) fn description(node: &Node) -> String {
    node.get("description").and_then(Node::text).unwrap_or("").trim().to_owned()
}

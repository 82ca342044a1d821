//! Helm charts: what they hold, how their values combine, and what they render to. It needs no cluster.
//!
//! | module | job |
//! |---|---|
//! | `render` | Renders every template of a chart, for one [`Release`] |
//! | `reuse` | Keeps a rendering for as long as its inputs stay the same |
//! | `definitions` | Reads the CRDs in `crds/` |
//! | `sources` | Lists the templates, and makes the data that each gets |
//! | `manifests` | Cuts the rendered text into objects and hooks, and puts them in Helm's order |
//! | `dependencies` | Decides which subcharts are on, under which names, and what they export |
//! | `values`, `schema` | Combines the user's values with each chart's defaults, and checks the result |
//! | `assignments`, `settings` | `--set` and its kin; how a request changes the values of an instance |
//! | `metadata` | `Chart.yaml` |
//! | `release`, `record` | What a rendering knows of the cluster; what Helm has stored of a release of its own |
//! | `inherit` | Finds the random values in what Helm has rendered, so that they can be kept |

pub mod assignments;
mod definitions;
mod dependencies;
pub mod inherit;
mod manifests;
mod metadata;
pub mod record;
mod release;
mod render;
mod reuse;
mod schema;
pub mod settings;
mod sources;
pub mod values;

use std::collections::{BTreeMap, BTreeSet};

pub use self::manifests::{Event, Hook, Manifest};
pub use self::metadata::{Dependency, Metadata, listing};
pub use self::release::{Kinds, Release};
pub use self::render::{Attempt, Rendering, Subject};
use self::values::Table;
use crate::memory::Budget;
use crate::package::{CHART_FILE, Dialect, Package, TEMPLATES};
use crate::problem::Problem;
use crate::version::{Listing, Version};

const VALUES_FILE: &str = "values.yaml";
const SCHEMA_FILE: &str = "values.schema.json";
const NOTES_FILE: &str = "templates/NOTES.txt";
const SUBCHARTS: &str = "charts/";
const MAX_DEPTH: usize = 16;

/// A chart with its subcharts, as they lie in the package. Values decide later which of them are used.
#[derive(Debug)]
pub struct Chart {
    package: Package,
    /// Where it is in the package, such as `charts/redis/`. It is empty for the top chart.
    folder: String,
    pub metadata: Metadata,
    defaults: Table,
    /// The paths of its own files from its folder, without those of its subcharts.
    paths: Vec<String>,
    subcharts: Vec<Chart>,
    handover: reuse::Handover,
}

/// What a package's `Chart.yaml` says that it is, if it is a chart.
pub fn listing_of(package: &Package) -> Option<Listing> {
    Metadata::read(package, "").ok().map(|metadata| metadata.listing())
}

/// The dependencies that `charts/` lacks, as the lock file pins them. A pin that `Chart.yaml` no longer admits does
/// not count. Any fault in these files is left to the compiler.
pub fn pinned_and_missing(package: &Package) -> Vec<Dependency> {
    if package.dialect() != Dialect::Helm {
        return Vec::new();
    }
    let folders: BTreeSet<_> =
        package.paths().filter_map(|path| path.strip_prefix(SUBCHARTS)?.split('/').next()).collect();
    let read = |folder| Metadata::read(package, &format!("{SUBCHARTS}{folder}/")).ok();
    let present: Vec<_> = folders.into_iter().filter_map(read).map(|metadata| metadata.name).collect();
    let declared = Metadata::read(package, "").map(|metadata| metadata.dependencies).unwrap_or_default();
    let mut pinned = metadata::locked(package).unwrap_or_default();
    let is_wanted = |pin: &Dependency| {
        declared.iter().any(|it| it.name == pin.name && it.admits(&Version::new(&pin.version)))
    };
    let mut seen = BTreeSet::new();
    pinned.retain(|pin| {
        is_wanted(pin) && !present.contains(&pin.name) && seen.insert((pin.name.clone(), pin.version.clone()))
    });
    pinned
}

impl Chart {
    /// Reads each `Chart.yaml` and `values.yaml`. Templates are parsed when they are rendered.
    pub fn read(package: &Package) -> Result<Self, Problem> {
        Self::read_folder(package, String::new(), package.paths().collect(), 0, &Budget::default())
            .map_err(|it| package.locate(it))
    }

    /// The values of all the charts share the `budget`.
    fn read_folder(
        package: &Package,
        folder: String,
        all: Vec<&str>,
        depth: usize,
        budget: &Budget,
    ) -> Result<Self, Problem> {
        let metadata = Metadata::read(package, &folder)?;
        if depth > MAX_DEPTH {
            let message = format!("subcharts nest more than {MAX_DEPTH} deep");
            return Err(Problem::new(format!("{folder}{CHART_FILE}"), None, message));
        }
        let values_file = format!("{folder}{VALUES_FILE}");
        let defaults = values::read_within(package.text(&values_file)?.unwrap_or_default(), budget);
        let defaults = defaults.map_err(|error| error.in_file(values_file))?;

        let mut paths = Vec::new();
        let mut by_subchart = BTreeMap::<&str, Vec<&str>>::new();
        for path in all {
            match path.strip_prefix(SUBCHARTS).map(|inner| inner.split_once('/')) {
                Some(Some((name, _))) if name.starts_with(['_', '.']) => {}
                Some(Some((name, rest))) => by_subchart.entry(name).or_default().push(rest),
                Some(None) => {}
                None => paths.push(path.to_owned()),
            }
        }
        let read = |(name, paths)| {
            Self::read_folder(package, format!("{folder}{SUBCHARTS}{name}/"), paths, depth + 1, budget)
        };
        let subcharts = by_subchart.into_iter().map(read).collect::<Result<_, _>>()?;
        Ok(Self {
            package: package.clone(),
            folder,
            metadata,
            defaults,
            paths,
            subcharts,
            handover: Default::default(),
        })
    }

    /// The dependencies that the top chart declares and that `charts/` lacks.
    pub fn missing_dependencies(&self) -> Vec<&Dependency> {
        let is_there =
            |wanted: &Dependency| self.subcharts.iter().any(|chart| chart.metadata.name == wanted.name);
        self.metadata.dependencies.iter().filter(|wanted| !is_there(wanted)).collect()
    }

    pub fn has_notes(&self) -> bool {
        self.paths.iter().any(|path| path == NOTES_FILE)
    }

    /// The first template that is not as in the chart that a Helm release was made from.
    pub fn first_template_unlike<'a>(&'a self, record: &'a record::Record) -> Option<&'a str> {
        let own = self.paths.iter().filter(|path| path.starts_with(TEMPLATES));
        let differs = |path: &&String| {
            self.package.bytes(path).as_deref() != record.templates.get(*path).map(Vec::as_slice)
        };
        own.chain(record.templates.keys()).find(differs).map(String::as_str)
    }

    fn version(&self) -> Version {
        Version::new(&self.metadata.version)
    }

    /// The path in the package of one of this chart's files.
    fn path(&self, own: &str) -> String {
        format!("{}{own}", self.folder)
    }

    fn text(&self, own: &str) -> Result<Option<&str>, Problem> {
        self.package.text(&self.path(own))
    }
}

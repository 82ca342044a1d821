//! `Chart.yaml`, the `requirements.yaml` of older charts, and their lock files.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::package::{CHART_FILE, Package};
use crate::problem::{LineError, Problem};
use crate::version::{Declarations, Listing, Range, Version};
use crate::yaml::{self, Content, Node};

const REQUIREMENTS_FILE: &str = "requirements.yaml";

#[derive(Clone, Debug)]
pub struct Metadata {
    pub name: String,
    pub version: String,
    pub app_version: String,
    /// The range of Kubernetes versions that it runs on, and the line that says so.
    pub(super) kube_version: Option<(String, usize)>,
    /// A library only defines templates for other charts.
    pub is_library: bool,
    pub dependencies: Vec<Dependency>,
    pub(super) annotations: BTreeMap<String, String>,
    /// The other fields of `.Chart`, under their names there.
    pub(super) others: Value,
}

#[derive(Clone, Debug)]
pub struct Dependency {
    pub name: String,
    /// A range, or in a lock file a version.
    pub version: String,
    pub repository: String,
    pub(super) condition: String,
    pub(super) tags: Vec<String>,
    pub(super) alias: String,
    pub(super) imports: Vec<Import>,
    /// The file that declares it, and the line.
    pub(super) site: (String, usize),
}

/// One of the `import-values`. Both are paths with dots, and the parent's root is `.`.
#[derive(Clone, Debug)]
pub(super) struct Import {
    pub child: String,
    pub parent: String,
}

/// A string field as Helm reads it. A number goes through a float, so an unquoted `1.10` is `1.1`.
fn string(map: &Node, key: &str) -> String {
    field(map, key).map(as_string).unwrap_or_default()
}

/// Helm ignores the case of a key, so `appversion` is `appVersion` too.
fn field<'a>(map: &'a Node, key: &str) -> Option<&'a Node> {
    let Content::Map(entries) = &map.content else { return None };
    map.get(key).or_else(|| map.get(&entries.iter().find(|entry| entry.key.eq_ignore_ascii_case(key))?.key))
}

fn as_string(node: &Node) -> String {
    match &node.content {
        Content::Scalar { value: Value::String(text), .. } => text.clone(),
        Content::Scalar { value: Value::Null, .. } | Content::List(_) | Content::Map(_) => String::new(),
        Content::Scalar { value, .. } => value.to_string(),
    }
}

fn list<'a>(map: &'a Node, key: &str) -> Result<&'a [Node], LineError> {
    match field(map, key) {
        None => Ok(&[]),
        Some(Node { content: Content::List(items), .. }) => Ok(items),
        Some(other) => Err(LineError::new(other.line, format!("`{key}` must be a list"))),
    }
}

fn strings(map: &Node, key: &str) -> Result<Vec<String>, LineError> {
    Ok(list(map, key)?.iter().map(as_string).collect())
}

/// The name and the versions in a `Chart.yaml`, or in an entry of a chart repository's index.
pub fn listing(node: &Node) -> Result<Listing, LineError> {
    let line = |key| node.get(key).map_or(node.line, |value: &Node| value.line);
    let name = string(node, "name");
    if name.is_empty()
        || name.contains(['/', '\\'])
        || name.contains(char::is_control)
        || name.starts_with('.')
    {
        return Err(LineError::new(line("name"), "a chart needs a `name`, which must not be a path"));
    }
    let version = Version::new(&string(node, "version"));
    if version.semver().is_none() {
        return Err(LineError::new(line("version"), "a chart needs a `version`, such as 1.2.3"));
    }
    let app_version =
        Some(string(node, "appVersion")).filter(|it| !it.is_empty()).map(|it| Version::new(&it));
    Ok(Listing { name, version, app_version, declares: Declarations::of_a_chart() })
}

fn document(package: &Package, path: &str) -> Result<Option<Node>, Problem> {
    package.text(path)?.map(|text| yaml::parse_first(text).map_err(|error| error.in_file(path))).transpose()
}

impl Metadata {
    pub(super) fn read(package: &Package, folder: &str) -> Result<Self, Problem> {
        let path = format!("{folder}{CHART_FILE}");
        let missing = || {
            Problem::new(&path, None, "no such file")
                .help("each folder in charts/ must be a chart".to_owned())
        };
        let root = document(package, &path)?.ok_or_else(missing)?;
        let mut metadata = Self::of(&root).map_err(|error| error.in_file(&path))?;
        metadata.dependencies = dependencies(&root, &path)?;
        let older = format!("{folder}{REQUIREMENTS_FILE}");
        if let Some(requirements) = document(package, &older)?.filter(|it| it.get("dependencies").is_some()) {
            metadata.dependencies = dependencies(&requirements, &older)?;
        }
        Ok(metadata)
    }

    fn of(root: &Node) -> Result<Self, LineError> {
        let listing = listing(root)?;
        let line = |key| root.get(key).map_or(1, |value: &Node| value.line);
        let api_version = Some(string(root, "apiVersion")).filter(|it| !it.is_empty()).unwrap_or("v1".into());
        if api_version != "v1" && api_version != "v2" {
            return Err(LineError::new(line("apiVersion"), "a chart's `apiVersion` must be v1 or v2"));
        }
        let kind = string(root, "type");
        if !["", "application", "library"].contains(&&*kind) {
            return Err(LineError::new(line("type"), "a chart's `type` must be application or library"));
        }
        let annotations = match root.get("annotations").map(|it| &it.content) {
            Some(Content::Map(entries)) => {
                entries.iter().map(|it| (it.key.clone(), as_string(&it.value))).collect()
            }
            _ => BTreeMap::new(),
        };
        let person = |it: &Node| json!({"Name": string(it, "name"), "Email": string(it, "email"), "URL": string(it, "url")});
        let others = json!({
            "APIVersion": api_version,
            "Condition": string(root, "condition"),
            "Deprecated": string(root, "deprecated") == "true",
            "Description": string(root, "description").replace(char::is_whitespace, " "),
            "Home": string(root, "home"),
            "Icon": string(root, "icon"),
            "Keywords": strings(root, "keywords")?,
            "KubeVersion": string(root, "kubeVersion"),
            "Maintainers": Vec::from_iter(list(root, "maintainers")?.iter().map(person)),
            "Sources": strings(root, "sources")?,
            "Tags": string(root, "tags"),
            "Type": kind,
        });
        Ok(Self {
            version: listing.version.to_string(),
            app_version: string(root, "appVersion"),
            name: listing.name,
            kube_version: Some((string(root, "kubeVersion"), line("kubeVersion")))
                .filter(|(it, _)| !it.is_empty()),
            is_library: kind == "library",
            dependencies: Vec::new(),
            annotations,
            others,
        })
    }

    pub fn listing(&self) -> Listing {
        Listing {
            name: self.name.clone(),
            version: Version::new(&self.version),
            app_version: (!self.app_version.is_empty()).then(|| Version::new(&self.app_version)),
            declares: Declarations::of_a_chart(),
        }
    }
}

pub(super) fn locked(package: &Package) -> Result<Vec<Dependency>, Problem> {
    for path in ["Chart.lock", "requirements.lock"] {
        if let Some(root) = document(package, path)? {
            return dependencies(&root, path);
        }
    }
    Ok(Vec::new())
}

fn dependencies(root: &Node, path: &str) -> Result<Vec<Dependency>, Problem> {
    let read = || {
        list(root, "dependencies")?.iter().map(|node| Dependency::of(node, path)).collect::<Result<_, _>>()
    };
    let all: Vec<Dependency> = read().map_err(|error: LineError| error.in_file(path))?;
    let mut names = std::collections::BTreeSet::new();
    let is_lock = path.ends_with(".lock");
    match all.iter().find(|dependency| !names.insert(dependency.used_name()) && !is_lock) {
        Some(second) => {
            Err(second.problem(format!("two dependencies have the name or alias {:?}", second.used_name())))
        }
        None => Ok(all),
    }
}

impl Dependency {
    fn of(node: &Node, path: &str) -> Result<Self, LineError> {
        let import = |node: &Node| match node.text() {
            Some(name) => Import { child: format!("exports.{name}"), parent: ".".into() },
            None => Import { child: string(node, "child"), parent: string(node, "parent") },
        };
        let dependency = Self {
            name: string(node, "name"),
            version: string(node, "version"),
            repository: string(node, "repository"),
            condition: string(node, "condition"),
            tags: strings(node, "tags")?,
            alias: string(node, "alias"),
            imports: list(node, "import-values")?.iter().map(import).collect(),
            site: (path.to_owned(), node.line),
        };
        if dependency.name.is_empty() {
            return Err(LineError::new(node.line, "a dependency needs a `name`"));
        }
        if !dependency.alias.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_') {
            return Err(LineError::new(node.line, "an alias may have only letters, digits, - and _"));
        }
        Ok(dependency)
    }

    /// The name of the subchart, and the key of its values.
    pub(super) fn used_name(&self) -> &str {
        if self.alias.is_empty() { &self.name } else { &self.alias }
    }

    pub fn admits(&self, version: &Version) -> bool {
        Range::parse(&self.version).is_ok_and(|range| range.admits_in_helm(version))
    }

    /// A problem at the line that declares it.
    pub fn problem(&self, message: String) -> Problem {
        Problem::new(&self.site.0, Some(self.site.1), message)
    }

    /// As `.Chart.Dependencies` shows it.
    pub(super) fn for_templates(&self) -> Value {
        json!({
            "Name": self.used_name(),
            "Alias": self.alias,
            "Version": self.version,
            "Repository": self.repository,
            "Condition": self.condition,
            "Tags": self.tags,
            "Enabled": true,
            "ImportValues": Vec::from_iter(self.imports.iter().map(|it| json!({"child": it.child, "parent": it.parent}))),
        })
    }
}

//! The templates of a chart and of its subcharts, each with the data that it gets as `.`

use std::collections::HashMap;

use super::dependencies::Used;
use super::{Chart, Release, SCHEMA_FILE, VALUES_FILE};
use crate::names::InstanceId;
use crate::package::{CHART_FILE, TEMPLATES};
use crate::problem::Problem;
use crate::template::value::{self, ListKind, MapKind, Value};

const MAX_TEMPLATES: usize = 20_000;

/// One file under some chart's `templates/`.
pub(super) struct Source<'a> {
    /// Its name in templates, such as `app/charts/redis/templates/service.yaml`.
    pub name: String,
    pub path: String,
    pub text: &'a str,
    /// Its chart's `.`
    data: Value,
    base_path: String,
}

pub(super) fn is_partial(path: &str) -> bool {
    path.rsplit('/').next().is_some_and(|name| name.starts_with('_'))
}

impl Source<'_> {
    /// All the files of a chart share one `.`, in which only `.Template` changes.
    pub fn data(&self) -> Value {
        if let Value::Map(data) = &self.data {
            let fields = [("Name", Value::text(&self.name)), ("BasePath", Value::text(&self.base_path))];
            data.entries_mut().insert(b"Template"[..].into(), Value::record(MapKind::Values, fields));
        }
        self.data.clone()
    }
}

/// The templates of the top chart and of its subcharts. `shared` is what each chart's `.` has in common.
pub(super) fn gather<'a>(
    root: &Used<'a>,
    values: &Value,
    shared: &[(&str, Value)],
) -> Result<Vec<Source<'a>>, Problem> {
    let mut gatherer = Gatherer { shared, sources: Vec::new(), files: HashMap::new() };
    gatherer.add(root, root.name, values)?;
    Ok(gatherer.sources)
}

struct Gatherer<'a, 'b> {
    shared: &'b [(&'b str, Value)],
    sources: Vec<Source<'a>>,
    /// Each chart's `.Files`, by its folder. Its aliases share them.
    files: HashMap<&'a str, Value>,
}

impl<'a> Gatherer<'a, '_> {
    /// Adds the templates of a chart and of its subcharts, and gives its `.`
    fn add(&mut self, used: &Used<'a>, name: &str, values: &Value) -> Result<Value, Problem> {
        let chart = used.chart;
        let mut subcharts = Vec::new();
        for subchart in &used.subcharts {
            let own = if let Value::Map(all) = values { all.get(subchart.name) } else { None };
            let name = format!("{name}/charts/{}", subchart.name);
            subcharts.push((subchart.name, self.add(subchart, &name, &own.unwrap_or_default())?));
        }
        let own = [
            ("Values", values.viewed_as(MapKind::Values)),
            ("Chart", chart_data(used)),
            ("Files", self.files.entry(&chart.folder).or_insert_with(|| files(chart)).clone()),
            ("Subcharts", Value::record(MapKind::Any, subcharts)),
        ];
        let data = Value::record(MapKind::Any, own.into_iter().chain(self.shared.iter().cloned()));
        let is_template =
            |path: &&String| path.starts_with(TEMPLATES) && (!chart.metadata.is_library || is_partial(path));
        for path in chart.paths.iter().filter(is_template) {
            if self.sources.len() == MAX_TEMPLATES {
                let message =
                    format!("a chart may have {MAX_TEMPLATES} templates at most, with those of each alias");
                return Err(Problem::new(CHART_FILE, None, message));
            }
            self.sources.push(Source {
                name: format!("{name}/{path}"),
                path: chart.path(path),
                text: chart.text(path)?.unwrap_or_default(),
                data: data.viewed_as(MapKind::Values),
                base_path: format!("{name}/templates"),
            });
        }
        Ok(data)
    }
}

fn chart_data(used: &Used) -> Value {
    let metadata = &used.chart.metadata;
    let mut fields = metadata.others.clone();
    fields["Name"] = used.name.into();
    fields["Version"] = metadata.version.as_str().into();
    fields["AppVersion"] = metadata.app_version.as_str().into();
    fields["IsRoot"] = used.chart.folder.is_empty().into();
    fields["Dependencies"] = used.dependencies.iter().map(|dependency| dependency.for_templates()).collect();
    let data = value::from_json(&fields);
    if let Value::Map(map) = &data {
        let annotations = metadata.annotations.iter().map(|(key, text)| (key.as_str(), Value::text(text)));
        map.entries_mut().insert(b"Annotations"[..].into(), Value::record(MapKind::Strings, annotations));
    }
    data
}

fn files(chart: &Chart) -> Value {
    let is_special = |path: &str| {
        path.starts_with(TEMPLATES) || [CHART_FILE, "Chart.lock", VALUES_FILE, SCHEMA_FILE].contains(&path)
    };
    let content =
        |path: &str| Value::Bytes(chart.package.bytes(&chart.path(path)).unwrap_or_default().into());
    let plain = chart.paths.iter().filter(|path| !is_special(path));
    Value::record(MapKind::Files, plain.map(|path| (path.as_str(), content(path))))
}

pub(super) fn release_data(id: &InstanceId, release: &Release) -> Value {
    value::from_json(&serde_json::json!({
        "Name": id.name,
        "Namespace": id.namespace,
        "Revision": release.revision,
        "IsInstall": release.is_install,
        "IsUpgrade": !release.is_install,
        "Service": "Helm",
    }))
}

pub(super) fn capabilities(release: &Release) -> Value {
    let texts = |it: &'static value::Struct, texts: &[&str]| {
        Value::record(MapKind::Struct(it), it.fields.iter().copied().zip(texts.iter().map(Value::text)))
    };
    let version = &release.kubernetes_version;
    let mut numbers = version.trim_start_matches('v').split(['.', '-', '+']);
    let kubernetes = [version, numbers.next().unwrap_or_default(), numbers.next().unwrap_or_default()];
    let fields = [
        ("KubeVersion", texts(&value::KUBE_VERSION, &kubernetes)),
        ("APIVersions", Value::list(ListKind::ApiVersions, release.api_versions().map(Value::text))),
        // Charts test it to see which of Helm's rules hold.
        ("HelmVersion", texts(&value::HELM_VERSION, &["v4.2.0", "", "clean", "go1.26", "v1.36"])),
    ];
    Value::record(MapKind::Struct(&value::CAPABILITIES), fields)
}

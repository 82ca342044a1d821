//! `package render` for a Helm chart: its objects, as `helm template --include-crds` lists them.

use std::sync::Arc;

use phaseline::offline;
use phaseline_plans::chart::{Manifest, Release, Subject, settings};
use phaseline_plans::operator::{DEPLOY, UPGRADE};
use phaseline_plans::parallel;
use phaseline_plans::spec::Tree;
use phaseline_plans::time::Time;
use phaseline_plans::verify::Survey;
use phaseline_plans::version::Version;
use serde_json::{Value, json};

use super::render::{Wanted, explain};
use crate::args::{Format, Offline};
use crate::failure::Failure;
use crate::output::Printer;
use crate::output::text::{clean, yaml};
use crate::wire::Answer;

pub fn release(cluster: &Offline, plan: &str) -> Result<Release, Failure> {
    if ![DEPLOY, UPGRADE].contains(&plan) {
        return Err(Failure::refused(
            "a chart renders for the plan deploy or upgrade, with all of its hooks",
        ));
    }
    let mut release = Release { is_install: plan == DEPLOY, ..Release::offline(Time::default()) };
    if let Some(version) = &cluster.kube_version {
        if Version::new(version).semver().is_none() || !version.contains('.') {
            return Err(Failure::refused("--kube-version takes a version, such as 1.34.3"));
        }
        release.kubernetes_version = format!("v{}", version.trim_start_matches('v'));
    }
    release.kinds.extend(cluster.api_versions.iter().map(|api| (api.clone(), Default::default())));
    Ok(release)
}

pub fn render(
    survey: &Survey,
    tree: &Arc<Tree>,
    wanted: Wanted,
    mut release: Release,
    printer: &Printer,
) -> Result<Answer, Failure> {
    let Some(chart) = &tree.operator.chart else { return Err(Failure::refused("the package is no chart")) };
    let id = wanted.id(tree);
    let spec = offline::new_spec(&id, tree, wanted.values).map_err(explain)?;
    release.time = spec.seed.born;
    let subject = Subject { id: &id, values: &settings::decode(&spec.values), seed: &spec.seed };
    let refuse = |problems: Vec<_>| Failure {
        problems: problems.into_iter().map(|problem| survey.locate(&tree.operator, problem)).collect(),
        ..Failure::refused("the chart does not render with these values")
    };
    // The CRDs can take as long to read as the templates do to render.
    let (rendering, definitions) = std::thread::scope(|scope| {
        let definitions = scope.spawn(|| chart.definitions(subject.values));
        (chart.attempt(subject, &release).outcome, definitions.join())
    });
    let rendering = rendering.map_err(refuse)?;
    let definitions = definitions.map_err(|_| Failure::refused("the chart's CRDs cannot be read"))?;
    for warning in &rendering.warnings {
        printer.warn(warning);
    }
    let mut manifests = definitions.map_err(|problem| refuse(vec![problem]))?;
    manifests.extend(rendering.objects);
    manifests.extend(rendering.hooks.into_iter().map(|hook| hook.manifest));
    if printer.format == Format::Text {
        let bytes = tree.operator.package.files().map(|(_, text)| text.len()).sum();
        let document = |it: &Manifest| format!("---\n# {}\n{}", clean(&it.file), yaml(&it.object));
        let text = parallel::map(&manifests, bytes, document).concat();
        // The process is about to end, and freeing the objects one by one would take a tenth of its time.
        std::mem::forget(manifests);
        return Ok(Answer::Verbatim(text));
    }
    let mut data = json!({"apiVersion": "v1", "kind": "List"});
    data["items"] = Value::Array(manifests.into_iter().map(|manifest| manifest.object).collect());
    Ok(Answer::Local { text: String::new(), data })
}

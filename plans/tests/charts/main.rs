//! Charts without a cluster: Helm's rules one by one, and generated charts beside Helm itself.

mod expressions;
mod generated;
mod loading;
mod random;
mod rules;

use phaseline_plans::chart::{Chart, Release, Rendering, Subject, values};
use phaseline_plans::names::InstanceId;
use phaseline_plans::package::Package;
use phaseline_plans::template::Seed;
use phaseline_plans::time::Time;

const CHART: &str = "{apiVersion: v2, name: app, version: 1.0.0}";
const NOW: Time = Time(1_790_000_000_000);

/// A chart of these files. It gets a `Chart.yaml` unless it has one.
fn chart(files: &[(&str, &str)]) -> Chart {
    Chart::read(&Package::from_files([&[("Chart.yaml", CHART)], files].concat())).unwrap()
}

fn render_with(chart: &Chart, given: &str, seed: &Seed) -> Result<Rendering, String> {
    let subject =
        Subject { id: &InstanceId::new("default", "it"), values: &values::read(given).unwrap(), seed };
    let outcome = chart.attempt(subject, &Release::offline(NOW)).outcome;
    outcome.map_err(|problems| Vec::from_iter(problems.iter().map(ToString::to_string)).join("\n"))
}

fn render(files: &[(&str, &str)], given: &str) -> Result<Rendering, String> {
    render_with(&chart(files), given, &Seed::new("seed".into(), NOW))
}

/// What a template gives as the chart's notes.
fn text(template: &str) -> Result<String, String> {
    render(&[("templates/NOTES.txt", template)], "").map(|rendering| rendering.notes)
}

//! What ten times the objects, revisions, loop items or fleet entries cost for each, as whole processes.
//! They use the simulated cluster, so that no API server's time hides ours.

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::Outcome;
use crate::measure::{at_most, medians_of, on_disk, show};
use crate::process::{PHASELINE, cost};

/// Gives the seconds and the peak MB for so many of something. It may write into the folder.
type Work = fn(&Path, usize) -> Outcome<[f64; 2]>;

pub async fn run() -> Outcome {
    let cases: [(&str, usize, Work); 4] = [
        ("objects of a chart", 1000, objects),
        ("revisions", 30, revisions),
        ("items of a loop", 1000, loop_items),
        ("entries of a fleet", 100, fleet_entries),
    ];
    for (what, few, work) in cases {
        let round = async |_| {
            Ok([work(on_disk()?.path(), few)?, work(on_disk()?.path(), 10 * few)?]
                .as_flattened()
                .try_into()?)
        };
        let [seconds, peak, more_seconds, more_peak] = medians_of(3, round).await?;
        show(&format!("{few} {what}"), seconds, &format!("s, {peak:.0} MB"));
        show("  ten times as many", more_seconds, &format!("s, {more_peak:.0} MB"));
        at_most("  the time for each", more_seconds / seconds / 10.0, "times", 1.5);
        at_most("  the memory for each", more_peak / peak / 10.0, "times", 1.5);
    }
    Ok(())
}

fn phaseline(folder: &Path, words: &[&str]) -> Outcome<[f64; 2]> {
    cost(PHASELINE, &[words, &["--simulate", "--state", &folder.join("state").to_string_lossy()]].concat())
}

/// A chart with so many ConfigMaps.
fn write_chart(folder: &Path, objects: usize) -> Outcome<String> {
    let chart = folder.join("chart");
    fs::create_dir_all(chart.join("templates"))?;
    fs::write(chart.join("Chart.yaml"), "{apiVersion: v2, name: app, version: 1.0.0}")?;
    let object = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ $.Release.Name }}-{{ . }}\n\
                  data:\n  v: '{{ $.Values.v }}'";
    fs::write(
        chart.join("templates/maps.yaml"),
        format!("{{{{ range until {objects} }}}}\n---\n{object}\n{{{{ end }}}}"),
    )?;
    Ok(chart.display().to_string())
}

fn objects(folder: &Path, count: usize) -> Outcome<[f64; 2]> {
    phaseline(folder, &["install", &write_chart(folder, count)?, "--instance", "it"])
}

/// The time of all the updates together, and the memory of the largest.
fn revisions(folder: &Path, count: usize) -> Outcome<[f64; 2]> {
    let [mut seconds, mut peak] = objects(folder, 10)?;
    for number in 1..count {
        let [took, used] =
            phaseline(folder, &["update", "--instance", "it", "--set", &format!("v={number}")])?;
        seconds += took;
        peak = peak.max(used);
    }
    Ok([seconds, peak])
}

/// Each item goes through two steps. The second has a `when`, which reads the item.
fn loop_items(folder: &Path, count: usize) -> Outcome<[f64; 2]> {
    let steps = json!([{"name": "a", "tasks": ["t"]}, {"name": "b", "tasks": ["t"], "when": "item >= 0"}]);
    let phase =
        json!({"name": "main", "forEach": {"items": format!("lists.range({count})")}, "steps": steps});
    let operator = json!({
        "apiVersion": "phaseline.dev/v1", "name": "idle", "operatorVersion": "1.0.0",
        "tasks": [{"name": "t", "kind": "Dummy", "spec": {"done": true}}],
        "plans": {"deploy": {"phases": [phase]}},
    });
    fs::write(folder.join("operator.yaml"), operator.to_string())?;
    phaseline(folder, &["install", &folder.to_string_lossy()])
}

fn fleet_entries(folder: &Path, count: usize) -> Outcome<[f64; 2]> {
    let chart = write_chart(folder, 3)?;
    let entry = |number| json!({"name": format!("r{number}"), "package": chart, "values": {"v": number}});
    let instances: Vec<_> = (0..count).map(entry).collect();
    let fleet =
        json!({"apiVersion": "phaseline.dev/v1", "kind": "Fleet", "name": "bench", "instances": instances});
    let file = folder.join("fleet.yaml");
    fs::write(&file, fleet.to_string())?;
    phaseline(folder, &["apply", "-f", &file.to_string_lossy()])
}

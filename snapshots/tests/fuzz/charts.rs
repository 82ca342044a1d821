//! What comes from Helm's world: charts, their tarballs, `--set`, and the records of releases.

use std::collections::BTreeMap;
use std::io::{Read, Write};

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use fastrand::Rng;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use phaseline::{InstanceId, Package};
use phaseline_plans::chart::assignments::{self, Reading};
use phaseline_plans::chart::record::Record;
use phaseline_plans::chart::values::Table;
use phaseline_plans::chart::{Chart, Release, Subject, settings};
use phaseline_plans::package::{Location, archive};
use phaseline_plans::params::Values;
use phaseline_plans::template::Seed;
use phaseline_plans::time::Time;
use serde_json::{Value, json};

use crate::mutation::{fuzz, fuzz_with, mutate_json, mutated_bytes};
use crate::{install_mutations_of, project};

const NOW: Time = Time(1_790_000_000_000);

/// It has what the example chart lacks: subcharts, a schema, CRDs and other files.
const UMBRELLA: [(&str, &str); 10] = [
    (
        "Chart.yaml",
        "apiVersion: v2\nname: top\nversion: 1.0.0\nkubeVersion: '>=1.20.0-0'\ndependencies:\n\
         - {name: sub, version: ^2, alias: one, condition: 'a.b,one.enabled', import-values: [data]}\n\
         - {name: sub, version: 2.x, tags: [extra], import-values: [{child: exports.data, parent: a}]}\n",
    ),
    ("Chart.lock", "dependencies:\n- {name: sub, repository: 'file://x', version: 2.1.0}\n"),
    ("values.yaml", "global: &g {zone: a}\ntags: {extra: true}\none: {<<: *g, enabled: true, port: null}\n"),
    (
        "values.schema.json",
        r##"{"$schema": "http://json-schema.org/draft-07/schema#", "definitions": {"t": {"type": "object"}},
            "properties": {"one": {"$ref": "#/definitions/t"}, "x": {"pattern": "^a+$", "multipleOf": 2}}}"##,
    ),
    ("files/a.conf", "name={{ .Release.Name }}\n"),
    ("crds/a.yaml", "apiVersion: v1\nkind: List\nitems:\n- {kind: CustomResourceDefinition}\n"),
    (
        "templates/a.yaml",
        "{{- range $path, $_ := .Files.Glob \"files/{a,b}*\" }}\n---\nkind: ConfigMap\nmetadata:\n  \
         annotations: {helm.sh/hook: 'pre-install,test', helm.sh/hook-weight: '-1'}\n\
         data: {{ tpl ($.Files.Get $path) $ | quote }}\n{{ include \"sub.all\" $.Subcharts.one }}\n{{- end }}\n",
    ),
    ("charts/sub/Chart.yaml", "{apiVersion: v2, name: sub, version: 2.1.0}"),
    ("charts/sub/values.yaml", "port: 80\nexports: {data: {size: 1.5}}\n"),
    (
        "charts/sub/templates/_all.tpl",
        "{{- define \"sub.all\" -}}\nall: {{- mergeOverwrite (dict) .Values | toYaml | nindent 2 }}\n{{- end }}",
    ),
];

fn renders(package: &Package) -> bool {
    let Ok(chart) = Chart::read(package) else { return false };
    let values = Table::new();
    let seed = Seed::new("seed".into(), NOW);
    let subject = Subject { id: &InstanceId::new("a", "b"), values: &values, seed: &seed };
    chart.attempt(subject, &Release::offline(NOW)).outcome.is_ok() && chart.definitions(&values).is_ok()
}

/// Mutates only the files whose path is chosen.
fn render_mutations_of(package: &Package, is_chosen: impl Fn(&str) -> bool) {
    assert!(renders(package));
    let chosen = package.files().filter(|(path, _)| is_chosen(path));
    let (paths, texts): (Vec<_>, Vec<_>) = chosen.map(|(path, text)| (path, text.to_owned())).unzip();
    fuzz(&texts, |sample, input| {
        let mut files = BTreeMap::from_iter(package.files());
        files.insert(paths[sample], input);
        renders(&Package::from_files(files))
    });
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn installs() {
    install_mutations_of("noticeboard");
}

#[test]
fn subcharts_and_schemas() {
    render_mutations_of(&Package::from_files(UMBRELLA), |_| true);
}

#[test]
#[ignore = "needs the corpus"]
fn templates_of_a_published_chart() {
    let package = Location::open(&project("../shared/corpus/charts/nats")).unwrap().load().unwrap();
    render_mutations_of(&package, |path| path.ends_with(".tpl") || path.ends_with(".yaml"));
}

/// The bytes are spoilt before they are compressed. Otherwise the checksum of gzip would refuse nearly all.
#[test]
fn tarballs() {
    let files = UMBRELLA.map(|(path, text)| (format!("top/{path}"), text.as_bytes().to_vec()));
    let mut tar = Vec::new();
    GzDecoder::new(&archive::tarball(&files.into()).unwrap()[..]).read_to_end(&mut tar).unwrap();
    let load = |tarball: &Vec<u8>| Location::unpack("top.tgz", &tarball[..]).and_then(|it| it.load());
    fuzz_with(|dice| gzip(&mutated_bytes(dice, &tar)), |tarball| load(tarball).is_ok_and(|it| renders(&it)));
}

#[test]
fn ignore_files() {
    let folder = tempfile::tempdir().unwrap();
    for (path, text) in UMBRELLA {
        let path = folder.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    fuzz(&["# litter\n*.bak\n/files/[a-c]?.conf\n.git/\n\\!x\n".to_owned()], |_, input| {
        std::fs::write(folder.path().join(".helmignore"), input).unwrap();
        Location::open(folder.path()).unwrap().load().is_ok()
    });
}

#[test]
fn assignments() {
    let samples =
        [r"a.b[2].c=v,d={x,1},e\.f=null", "a[0][1]=007,a[0][0].b=", r#"a={"b": [1]},c="x,y""#, "{}"];
    let read_file = |name: &str| Ok(name.to_owned());
    fuzz(&samples.map(String::from), |_, input| {
        let readings = [Reading::Text, Reading::Json, Reading::Literal, Reading::File(&read_file)];
        let mut values = Table::new();
        let is_accepted = assignments::apply(&mut values, input, &Reading::Typed, &mut 0).is_ok();
        // Each further flag meets what the earlier ones have set.
        for reading in &readings {
            _ = assignments::apply(&mut values, input, reading, &mut 0);
        }
        let stored = settings::edited(&Values::new(), &settings::as_request(values), &[]).unwrap_or_default();
        _ = settings::edited(&stored, &Values::new(), &[input.to_owned()]);
        is_accepted
    });
}

#[test]
fn release_records() {
    let manifest =
        "---\n# Source: a\nkind: Secret\nmetadata: {name: a}\n---\nkind: List\nitems: [{kind: Pod}]\n";
    let release = json!({
        "version": 2,
        "info": {"status": "deployed", "last_deployed": "2026-01-02T03:04:05.6+01:00"},
        "config": {"a": [1, {"b": null}]},
        "chart": {
            "metadata": {"name": "top", "version": "1.0.0"},
            "templates": [{"name": "templates/a.yaml", "data": "YQ=="}],
        },
        "manifest": manifest,
        "hooks": [{"manifest": manifest}],
    });
    let make = |dice: &mut Rng| -> Value {
        let mut release = release.clone();
        mutate_json(dice, &mut release);
        // Each layer of the encoding is spoilt now and then.
        let mut perhaps_spoil =
            |bytes: Vec<u8>| if dice.u8(..8) == 0 { mutated_bytes(dice, &bytes) } else { bytes };
        let json = perhaps_spoil(release.to_string().into_bytes());
        let compressed = perhaps_spoil(gzip(&json));
        let encoded = perhaps_spoil(BASE64_STANDARD.encode(compressed).into_bytes());
        json!({"data": {"release": BASE64_STANDARD.encode(encoded)}})
    };
    fuzz_with(make, |secret| Record::read(secret).map(|record| record.release(NOW)).is_ok());
}

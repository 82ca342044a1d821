//! The command on a real API server.

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use crate::Outcome;
use crate::bed::{Bed, apply, is_a_write, sources};
use crate::measure::{at_least, at_most, medians, on_disk, quantile, seconds, show};
use crate::process::{PHASELINE, cost, peer};

/// Seconds, peak MB, requests, and how many of those were writes.
async fn command(bed: &mut Bed, program: &str, arguments: &[&str]) -> Outcome<[f64; 4]> {
    let arguments = [arguments, &["--kubeconfig", &bed.kubeconfig]].concat();
    let ([took, peak], client) = match program {
        "helm" => (cost(peer("helm")?, &arguments)?, "Helm"),
        _ => (cost(PHASELINE, &arguments)?, program),
    };
    let requests = bed.requests(client).await?;
    let writes = requests.iter().filter(|request| is_a_write(request));
    Ok([took, peak, requests.len() as f64, writes.count() as f64])
}

/// The seconds of the applies alone, 16 at a time, from a client that is connected already.
async fn bare(bed: &mut Bed, objects: &[String]) -> Outcome<f64> {
    let namespace = bed.namespace().await?;
    let applies = stream::iter(objects).map(|text| apply(&bed.client, &namespace, text, "it"));
    seconds(applies.buffer_unordered(16).try_collect::<()>()).await
}

pub async fn against_helm() -> Outcome {
    let config_map = |n| {
        format!(
            "---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: NAME-{n}\ndata:\n  key: value-{n}\n"
        )
    };
    let objects: Vec<_> = (0..100).map(config_map).collect();
    let (mut bed, (_folder, package, chart)) = (Bed::open().await?, sources(&[objects.concat()])?);
    let [floor, figures @ ..]: [f64; 17] = medians(async |_| {
        let floor = bare(&mut bed, &objects).await?;
        let state = on_disk()?;
        let ours = bed.namespace().await?;
        let theirs = bed.namespace().await?;
        let state = state.path().to_string_lossy();
        let options = ["--instance", "it", "-n", &ours, "--state", &state];
        let all = [
            command(&mut bed, "phaseline", &[&["install", &package][..], &options].concat()).await?,
            command(&mut bed, "helm", &["install", "it", &chart, "-n", &theirs]).await?,
            command(
                &mut bed,
                "phaseline",
                &[&["plan", "trigger", "--name", "deploy"][..], &options].concat(),
            )
            .await?,
            command(&mut bed, "helm", &["upgrade", "it", &chart, "-n", &theirs]).await?,
        ];
        Ok([&[floor], all.as_flattened()].concat()[..].try_into()?)
    })
    .await?;
    let &[install, helm, again, helm_again] = figures.as_chunks::<4>().0 else { return Ok(()) };
    for (what, [took, peak, requests, _]) in [
        ("install 100 ConfigMaps", install),
        ("  Helm", helm),
        ("apply them again", again),
        ("  Helm", helm_again),
    ] {
        show(what, took, &format!("s, {peak:.0} MB, {requests} requests"));
    }
    at_least("the install's speed against Helm", helm[0] / install[0], "times", 2.5);
    show("  that of a bare client's applies alone", helm[0] / floor, "times");
    at_most("  its requests", install[2], "", 120.0);
    at_most("  its memory against Helm", install[1] / helm[1], "times", 0.5);
    at_least("the speed of applying again against Helm", helm_again[0] / again[0], "times", 6.0);
    at_most("  its writes", again[3], "", 0.0);
    Ok(())
}

/// From the write that makes a pod ready to the request for the next, by the server's clock.
pub async fn reaction() -> Outcome {
    const STEPS: usize = 21;
    let pod = |n| {
        format!(
            "{{apiVersion: v1, kind: Pod, metadata: {{name: p{n}, annotations: {{bed.test/delay: '0.1'}} }}, spec: {{containers: [{{name: c, image: app}}]}} }}"
        )
    };
    let (mut bed, (_folder, package, _)) =
        (Bed::open().await?, sources(&Vec::from_iter((0..STEPS).map(pod)))?);
    let [from_arrival, from_answer] = medians(async |_| {
        let state = on_disk()?;
        let namespace = bed.namespace().await?;
        cost(
            PHASELINE,
            &[
                "install",
                &package,
                "-n",
                &namespace,
                "--kubeconfig",
                &bed.kubeconfig,
                "--state",
                &state.path().to_string_lossy(),
            ],
        )?;
        let requests = bed.requests("").await?;
        let about = |n: usize| requests.iter().filter(move |it| it["objectRef"]["name"] == format!("p{n}"));
        let time = |request: Option<&Value>, field: &str| -> Outcome<_> {
            Ok(humantime::parse_rfc3339(
                request.and_then(|it| it[field].as_str()).ok_or("the audit log lacks a request")?,
            )?)
        };
        let median = |field| -> Outcome<f64> {
            let gap = |n| -> Outcome<f64> {
                let ready = time(about(n - 1).rfind(|it| it["objectRef"]["subresource"] == "status"), field)?;
                let next = time(
                    about(n).find(|it| it["verb"] == "patch" && it["objectRef"]["subresource"].is_null()),
                    "requestReceivedTimestamp",
                )?;
                Ok(next.duration_since(ready).unwrap_or_default().as_secs_f64() * 1e3)
            };
            Ok(quantile((1..STEPS).map(gap).collect::<Outcome<_>>()?, 0.5))
        };
        Ok([median("requestReceivedTimestamp")?, median("stageTimestamp")?])
    })
    .await?;
    at_most("from a pod being ready to the next step's request", from_answer, "ms", 10.0);
    show("  with the write that makes it ready", from_arrival, "ms");
    Ok(())
}

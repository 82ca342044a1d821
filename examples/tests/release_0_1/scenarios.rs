//! `phaseline-snapshots`.

use std::time::Duration;

use phaseline::simulation::SimulatedCluster;
use phaseline::{Request, Source};
use phaseline_snapshots::Scenario;

use crate::packages::{config_map, db, history, id, with_one_task};

#[tokio::test(start_paused = true)]
async fn a_scenario_tells_of_faults_crashes_and_proposals() {
    let mut scenario = Scenario::simulated().await;
    scenario.configure(|builder| builder.history_limit(5)).await;
    assert_eq!(scenario.id("db"), id("db"));
    scenario.offer(db("1.0.0"));
    scenario.script("requests: [{verb: apply, kind: Deployment, error: outage, message: later, times: 2}]");
    scenario.submit("install", Request::install(scenario.id("db"), Source::Name("db".into()))).await;
    scenario.until("later").await;
    scenario.crash(Duration::from_secs(60)).await;
    scenario.settle().await;
    scenario.heading("look around");
    scenario.note("all is well");
    assert!(scenario.cluster().get(&config_map("db-settings")).await.unwrap().is_some());
    assert_eq!(history(scenario.engine(), "db").await, ["deploy COMPLETE"]);

    scenario.offer(db("2.0.0"));
    let proposals = scenario.check("check").await;
    scenario.run("approve", Request::approve(&proposals[0].id)).await;
    let transcript = scenario.transcript();
    for text in [
        "cluster: create ConfigMap db-settings",
        "** the process is killed",
        "db deploy/main/all/web COMPLETE",
        "look around",
        "= all is well",
        "=> db [deploy] done",
    ] {
        assert!(transcript.contains(text), "{text:?} is not in\n{transcript}");
    }
    assert!(!transcript.contains("!!"), "{transcript}");
    assert!(scenario.brief().contains("db deploy COMPLETE") && scenario.brief().len() < transcript.len());
}

#[tokio::test(start_paused = true)]
async fn a_scenario_on_any_cluster_has_outcomes_and_never_hangs() {
    let mut scenario = Scenario::on(SimulatedCluster::new(), "elsewhere", Duration::from_secs(60)).await;
    scenario.run("install", Request::install(scenario.id("db"), db("1.0.0"))).await;
    let outcomes: Vec<String> = scenario.outcomes();
    assert!(outcomes.iter().any(|line| line.contains("db deploy COMPLETE")), "{outcomes:?}");
    scenario
        .run("hang", Request::install(scenario.id("idle"), with_one_task("idle", "1.0.0", "kind: Dummy")))
        .await;
    assert!(scenario.transcript().contains("!! this never ends"));
}

//! A StatefulSet may tell Kubernetes to delete its claims with it, and an uninstall then says so.

use phaseline::Request;
use phaseline_snapshots::Scenario;

use super::support::Ending::Failed;
use super::support::*;
use crate::draft::{Draft, draft, workload};

simulated!([claim_goes_with_its_stateful_set, kept_claim_stops_the_deletion_of_its_stateful_set]);

const CLAIM: &str = "data-db-main-0";

fn database(claim_annotations: &str) -> Draft {
    let metadata = format!("{{name: data, annotations: {{{claim_annotations}}} }}");
    let template = format!("{{metadata: {metadata}, spec: {{accessModes: [ReadWriteOnce]}} }}");
    let more = format!(
        "persistentVolumeClaimRetentionPolicy: {{whenDeleted: Delete}}, volumeClaimTemplates: [{template}]"
    );
    let set = workload("StatefulSet", "main", "image: db", &more);
    draft("db", "1.0.0").apply("main", &[&password(), &set]).plans("main")
}

async fn claim_goes_with_its_stateful_set(s: &mut Scenario) {
    succeed(s, "install", Request::install(s.id("db"), database(""))).await;
    assert_there(s, "PersistentVolumeClaim", CLAIM).await;
    let preview = s.engine().preview(Request::uninstall(s.id("db"))).await.unwrap();
    assert_that(s, "a dry run lists nothing as kept", preview.kept.is_empty());
    succeed(s, "uninstall", Request::uninstall(s.id("db"))).await;
    assert_that(s, "the run has warned", s.brief().contains("is deleted too"));
    assert_gone(s, "PersistentVolumeClaim", CLAIM).await;
}

async fn kept_claim_stops_the_deletion_of_its_stateful_set(s: &mut Scenario) {
    succeed(s, "install", Request::install(s.id("db"), database("phaseline.dev/keep: 'true'"))).await;
    expect(s, "uninstall", Request::uninstall(s.id("db")), Failed).await;
    assert_there(s, "PersistentVolumeClaim", CLAIM).await;
    succeed(s, "uninstall --purge", Request::uninstall(s.id("db")).purge(true)).await;
    assert_gone(s, "PersistentVolumeClaim", CLAIM).await;
}

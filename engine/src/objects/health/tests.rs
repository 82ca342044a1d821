use serde_json::json;

use super::*;

fn verdict(kind: &str, spec: Value, status: Value) -> String {
    let (version, kind) = kind.rsplit_once('/').unwrap();
    let object = json!({"apiVersion": version, "kind": kind, "metadata": {"generation": 2}, "spec": spec, "status": status});
    format!("{:?}", health(&object))
}

#[test]
fn a_rollout_is_done_only_for_the_applied_generation() {
    let status = |seen, all| json!({"observedGeneration": seen, "replicas": all, "updatedReplicas": 1, "availableReplicas": 1});
    assert!(verdict("apps/v1/Deployment", json!({}), status(1, 1)).contains("not seen"));
    assert!(verdict("apps/v1/Deployment", json!({}), status(2, 2)).contains("old pods"));
    assert_eq!(verdict("apps/v1/Deployment", json!({}), status(2, 1)), "Healthy");
}

#[test]
fn a_stateful_set_honours_partition_and_on_delete() {
    let status = json!({"observedGeneration": 2, "replicas": 3, "readyReplicas": 3, "updatedReplicas": 1});
    let with = |strategy| {
        verdict("apps/v1/StatefulSet", json!({"replicas": 3, "updateStrategy": strategy}), status.clone())
    };
    assert_eq!(with(json!({})), r#"Waiting("1 of 3 pods are up to date")"#);
    assert_eq!(with(json!({"rollingUpdate": {"partition": 2}})), "Healthy");
    assert_eq!(with(json!({"type": "OnDelete"})), "Healthy");
}

#[test]
fn a_load_balancer_needs_an_address() {
    assert!(verdict("v1/Service", json!({"type": "LoadBalancer"}), json!({})).contains("no address"));
    assert_eq!(
        verdict("v1/Service", json!({"type": "LoadBalancer", "externalIPs": ["192.0.2.1"]}), json!({})),
        "Healthy"
    );
}

#[test]
fn other_kinds_go_by_the_conditions_that_they_have() {
    let with = |kind, value| {
        verdict(
            "x.io/v1/Thing",
            json!({}),
            json!({"conditions": [{"type": kind, "status": value, "reason": "Why"}]}),
        )
    };
    assert_eq!(verdict("x.io/v1/Thing", json!({}), Value::Null), "Healthy");
    assert_eq!(with("Ready", "False"), r#"Waiting("it is not ready: Why")"#);
    assert_eq!(with("Reconciling", "True"), r#"Waiting("it is reconciling: Why")"#);
    assert_eq!(with("Stalled", "True"), r#"Failed("it has stalled: Why")"#);
    assert!(verdict("x.io/v1/Thing", json!({}), json!({"observedGeneration": 1})).contains("not seen"));
}

#[test]
fn a_condition_of_an_older_generation_says_nothing() {
    for (kind, observed) in [("Ready", json!(1)), ("Stalled", json!(1)), ("Ready", json!("1"))] {
        let conditions = json!([{"type": kind, "status": "True", "observedGeneration": observed}]);
        let status = json!({"observedGeneration": 2, "conditions": conditions});
        assert!(verdict("x.io/v1/Thing", json!({}), status).contains("not seen"), "{kind}");
    }
}

#[test]
fn a_phase_counts_only_where_no_condition_does() {
    let thing = |status| verdict("x.io/v1/Thing", json!({}), status);
    assert_eq!(thing(json!({"phase": "Pending"})), r#"Waiting("its phase is Pending")"#);
    assert_eq!(thing(json!({"phase": "Running"})), "Healthy");
    assert_eq!(
        thing(json!({"phase": "Pending", "conditions": [{"type": "Ready", "status": "True"}]})),
        "Healthy"
    );
}

#[test]
fn work_that_is_paused_or_suspended_is_named_so() {
    let status = json!({"observedGeneration": 2});
    assert!(verdict("apps/v1/Deployment", json!({"paused": true}), status.clone()).contains("it is paused"));
    assert_eq!(verdict("batch/v1/Job", json!({"suspend": true}), status), r#"Waiting("it is suspended")"#);
    let stale = json!({"observedGeneration": 1});
    assert!(verdict("x.io/v1/Thing", json!({"suspend": true}), stale).contains("it is suspended"));
}

#[test]
fn a_deployment_fails_at_its_deadline_or_if_its_newest_pods_are_denied() {
    let with = |reason, denied_pod: &str| {
        let denial = format!("pods \"{denied_pod}\" is forbidden: maximum cpu usage per Container is 1");
        let conditions = json!([
            {"type": "Progressing", "reason": reason, "message": "Created new replica set \"web-new\""},
            {"type": "ReplicaFailure", "status": "True", "message": denial},
        ]);
        verdict("apps/v1/Deployment", json!({}), json!({"observedGeneration": 2, "conditions": conditions}))
    };
    assert!(with("NewReplicaSetCreated", "web-old-a").starts_with("Waiting"));
    assert!(with("NewReplicaSetCreated", "web-new-a").starts_with("Failed"));
    assert!(
        with("ProgressDeadlineExceeded", "web-old-a").starts_with(r#"Failed("it has passed its progress"#)
    );
}

#[test]
fn a_stateful_set_honours_min_ready_seconds() {
    let with = |available| {
        let status = json!({"observedGeneration": 2, "readyReplicas": 1, "updatedReplicas": 1, "availableReplicas": available});
        verdict("apps/v1/StatefulSet", json!({"minReadySeconds": 9}), status)
    };
    assert!(with(0).contains("must be ready for 9 s"));
    assert_eq!(with(1), "Healthy");
}

#[test]
fn an_api_service_must_be_available() {
    let with = |status| verdict("apiregistration.k8s.io/v1/APIService", json!({}), status);
    assert_eq!(with(json!({})), r#"Waiting("it is not available")"#);
    assert_eq!(with(json!({"conditions": [{"type": "Available", "status": "True"}]})), "Healthy");
}

#[test]
fn an_established_definition_is_not_healthy_until_its_new_names_are_accepted() {
    let with = |accepted, short_names| {
        let conditions =
            json!([{"type": "Established", "status": "True"}, {"type": "NamesAccepted", "status": accepted}]);
        let status =
            json!({"conditions": conditions, "acceptedNames": {"kind": "A", "shortNames": short_names}});
        let spec = json!({"names": {"kind": "A", "shortNames": ["new"]}});
        verdict("apiextensions.k8s.io/v1/CustomResourceDefinition", spec, status)
    };
    assert!(with("True", ["old"]).contains("not seen"));
    assert!(with("False", ["old"]).starts_with("Failed"));
    assert_eq!(with("True", ["new"]), "Healthy");
}

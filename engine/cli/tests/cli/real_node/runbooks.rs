//! The kinds of a runbook, against real containers.

use serde_json::{Value, json};

use super::images::SHELL;
use super::permissions::restricted;
use crate::subject::{Subject, says, workload};

/// Serves `/www`, in which `cgi-bin/echo` answers with what it was sent.
fn web(kind: &str, spec: &str) -> String {
    let echo =
        r#"#!/bin/sh\necho; echo $REQUEST_METHOD $QUERY_STRING $CONTENT_TYPE $(head -c $CONTENT_LENGTH)\n"#;
    let script = format!(
        "trap exit TERM; mkdir -p /www/cgi-bin; printf '{echo}' >/www/cgi-bin/echo; chmod +x /www/cgi-bin/echo; httpd -f -p 8080 -h /www & wait"
    );
    let container = json!({"name": "main", "image": *SHELL, "command": ["sh", "-c", script], "readinessProbe": {"tcpSocket": {"port": 8080}, "periodSeconds": 1}});
    workload(kind, spec, &format!("containers: [{container}]"))
}

const SERVICE: &str = "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{name: http, port: 80, targetPort: 8080}]}}";

/// Each task gets a plan of its own name, and `roll` evicts every pod.
fn write_package(it: &Subject, manifests: &[&str], tasks: &[Value], outputs: &Value) {
    let plan = |task: &str| json!({"phases": [{"name": "main", "steps": [{"name": task, "tasks": [task]}]}]});
    let mut plans: Value =
        tasks.iter().map(|task| task["name"].as_str().unwrap()).map(|name| (name, plan(name))).collect();
    plans["deploy"] = plan("app");
    let roll = json!({"name": "roll", "forEach": {"pods": {"app": "web"}}, "steps": [{"name": "evict", "tasks": ["evict"]}]});
    plans["roll"] = json!({"phases": [roll]});
    let own = [
        json!({"name": "app", "kind": "Apply", "spec": {"resources": ["app.yaml"]}}),
        json!({"name": "evict", "kind": "Evict", "spec": {"pod": "{{ .Item.name }}"}}),
    ];
    let tasks = [tasks, &own].concat();
    let operator = json!({"apiVersion": "phaseline.dev/v1", "name": "p", "operatorVersion": "1.0.0", "tasks": tasks, "plans": plans, "outputs": outputs});
    it.write("p/operator.yaml", format!("{operator:#}"));
    it.write("p/params.yaml", "parameters: [{name: SIZE, default: 1Gi}]");
    it.write("p/templates/app.yaml", manifests.join("\n---\n"));
}

fn uids(it: &Subject) -> Vec<String> {
    it.kubectl("get pods -o jsonpath={.items[*].metadata.uid}").split(' ').map(str::to_owned).collect()
}

#[test]
#[ignore = "needs the real node"]
fn commands_calls_and_evictions_work_with_only_the_documented_rights() {
    let admin = Subject::on_the_node();
    let it = restricted(&admin, &["name: runbook"]);
    admin.kubectl("create role own --verb=get,create,patch,delete --resource=statefulsets,services");
    admin.kubectl(&format!(
        "create rolebinding own --role=own --serviceaccount={}:deployer",
        admin.namespace()
    ));
    let exec = |name, script| json!({"name": name, "kind": "Exec", "spec": {"pod": "web-0", "command": ["sh", "-c", script]}});
    let http = |name, path| json!({"name": name, "kind": "Http", "spec": {"service": "web", "path": path}});
    let mut pipe = exec("pipe", "wc -c; echo warned >&2");
    pipe["spec"]["stdin"] = json!("x".repeat(100_000));
    pipe["outputs"] = json!({"both": "[int(stdout.trim()), stderr]"});
    let mut save = exec("save", "cat > /www/saved");
    save["spec"]["stdin"] = json!("x".repeat(500_000));
    let mut post = http("post", "/cgi-bin/echo?a=1");
    post["spec"]["method"] = json!("POST");
    post["spec"]["body"] = json!({"all": true});
    post["outputs"] = json!({"body": "body.trim()"});
    let set = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "web"});
    let patch = |name, patch| json!({"name": name, "kind": "Patch", "spec": {"object": set, "patch": patch}});
    let tasks = [
        patch("typo", json!({"spec": {"replica": 0}})),
        patch("status", json!({"status": {"replicas": 7}})),
        pipe,
        save,
        post,
        exec("fail", "echo sorry >&2; exit 3"),
        exec("flood", "yes"),
        exec("big", "yes | head -c 2000000 >/www/big"),
        http("fetch", "/big"),
        http("astray", "/nothing"),
    ];
    let outputs = json!({"pipe": "has(outputs.pipe) ? outputs.pipe.both : null", "post": "has(outputs.post) ? outputs.post.body : null"});
    write_package(&it, &[&web("StatefulSet", "replicas: 2"), SERVICE], &tasks, &outputs);
    it.ok("install ./p --instance it --timeout 3m");
    let trigger = |status, plan| it.exits(status, &format!("plan trigger it --name {plan} --timeout 3m")).err;

    trigger(0, "pipe");
    trigger(0, "post");
    assert_eq!(
        it.json("get outputs it"),
        json!({"pipe": [100_000, "warned\n"], "post": "POST a=1 application/json {\"all\":true}"})
    );
    trigger(0, "save");
    assert_eq!(admin.kubectl("exec web-0 -- stat -c %s /www/saved").trim(), "500000");
    says(&trigger(1, "fail"), &["exited with 3", "| sorry"]);
    says(&trigger(1, "flood"), &["1048576"]);
    says(&trigger(1, "astray"), &["answered 404"]);
    says(&trigger(1, "typo"), &["unknown field", "replica"]);
    says(&trigger(1, "status"), &["has ignored"]);
    let before = uids(&admin);
    trigger(0, "roll");
    assert!(uids(&admin).iter().all(|uid| !before.contains(uid)));
    admin.kubectl("scale statefulset web --replicas=1");
    admin.kubectl("wait pod/web-1 --for=delete");
    trigger(0, "big");
    says(&trigger(1, "fetch"), &["1048576"]);
}

#[test]
#[ignore = "needs the real node"]
fn an_eviction_waits_for_its_budget_and_for_a_deployments_replacement() {
    let it = Subject::on_the_node();
    let budget = "{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web}, spec: {minAvailable: 2, selector: {matchLabels: {app: web}} }}";
    write_package(&it, &[&web("Deployment", "replicas: 2"), budget], &[], &json!({}));
    it.ok("install ./p --instance it --timeout 3m");
    let before = uids(&it);
    it.start("plan trigger it --name roll").until("may not be evicted yet").killed();
    assert_eq!(uids(&it), before);

    it.patch("pdb/web", json!({"spec": {"minAvailable": 1}}));
    it.start("resume").until("it is shutting down").killed();
    it.ok("resume --timeout 3m");
    assert!(uids(&it).iter().all(|uid| !before.contains(uid)));
    assert_eq!(it.kubectl("get events --field-selector reason=SuccessfulCreate -o name").lines().count(), 4);
}

#[test]
#[ignore = "needs the real node"]
fn volumes_grow_through_kills_and_their_pods_keep_running() {
    let it = Subject::on_the_node();
    let class = it.namespace();
    it.apply(&json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": class}, "provisioner": "example.org/none"}).to_string());
    for number in 0..2 {
        let spec = json!({"storageClassName": class, "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "hostPath": {"path": "/tmp"}});
        let metadata = json!({"name": format!("{class}-{number}")});
        it.apply(
            &json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": metadata, "spec": spec})
                .to_string(),
        );
    }
    let claim = json!({"metadata": {"name": "data"}, "spec": {"storageClassName": class, "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "{{ .Params.SIZE }}"}}}});
    write_package(
        &it,
        &[&web("StatefulSet", &format!("replicas: 2, volumeClaimTemplates: [{claim}]"))],
        &[],
        &json!({}),
    );
    it.ok("install ./p --instance it --timeout 3m");
    let before = uids(&it);
    let sizes = || it.kubectl("get pvc,statefulset -o jsonpath={..requests.storage}");

    says(&it.exits(2, "update it -p SIZE=2Gi").err, &["does not allow volume expansion"]);
    it.patch(&format!("storageclass/{class}"), json!({"allowVolumeExpansion": true}));
    says(&it.exits(2, "update it -p SIZE=500Mi").err, &["would shrink"]);
    assert_eq!(sizes(), "1Gi 1Gi 1Gi");

    it.start("update it -p SIZE=2Gi").until("it is growing").killed();
    // The node has no resizer, so the test answers for one.
    for claim in ["data-web-0", "data-web-1"] {
        it.kubectl(&format!(
            "patch pvc {claim} --subresource=status --type=merge -p {}",
            json!({"status": {"capacity": {"storage": "2Gi"}}})
        ));
    }
    let resumed = it.start("resume").until("is replaced so that");
    std::thread::sleep(std::time::Duration::from_millis(30));
    resumed.killed();
    it.ok("resume --timeout 3m");
    assert_eq!((sizes(), uids(&it)), ("2Gi 2Gi 2Gi".into(), before.clone()));
    assert_eq!(it.drift(), [""; 0]);

    it.ok("rollback it --timeout 3m");
    assert_eq!((sizes(), uids(&it)), ("2Gi 2Gi 2Gi".into(), before));
}

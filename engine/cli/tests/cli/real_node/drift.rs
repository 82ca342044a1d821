//! Drift repair, beside real controllers and field managers.

use std::time::{Duration, Instant};

use super::images::NGINX;
use super::tenant::Tenant;
use crate::http::get;
use crate::user::eventually;

#[test]
#[ignore = "needs the real node"]
fn a_deleted_object_is_repaired_no_job_runs_again_and_a_fight_names_the_other_manager() {
    let user = Tenant::new();
    user.ok("package new shop");
    let job = format!(
        "---\n{{apiVersion: batch/v1, kind: Job, metadata: {{name: setup}}, spec: {{ttlSecondsAfterFinished: 0, template: \
         {{spec: {{restartPolicy: Never, containers: [{{name: c, image: '{}', command: ['true']}}]}} }} }} }}\n",
        *NGINX
    );
    let app = std::fs::read_to_string(user.path("shop/templates/app.yaml")).unwrap();
    user.write("shop/templates/app.yaml", app + &job);
    user.completes(&format!("install ./shop --instance shop -p IMAGE={} --drift repair", *NGINX));
    let serve = user.start("serve --listen 0").until("Listening on");
    let url = serve.last_word();
    let password = user.exec("deployment/shop", "echo -n $PASSWORD");
    eventually(|| user.kubectl("get jobs -o name"), "");

    let objects =
        user.kubectl("get configmaps,secrets,services,deployments -l kudo.dev/instance=shop -o name");
    for object in objects.lines() {
        user.kubectl(&format!("delete {object}"));
        let deleted_at = Instant::now();
        eventually(
            || user.kubectl(&format!("get {object} --ignore-not-found -o name")).trim().to_owned(),
            object,
        );
        println!("{object} was back after {:.1?}", deleted_at.elapsed());
    }
    user.comes_to_print("deployment/shop", "echo -n $PASSWORD", &password);
    let healthy = format!(r#"phaseline_instance_healthy{{namespace="{}",name="shop"}} "#, user.namespace());
    eventually(|| get(&url, "/metrics").1.contains(&format!("{healthy}1")), true);

    let selector = || user.kubectl("get service shop -o jsonpath={.spec.selector}");
    let applied = selector();
    user.kubectl(r#"patch service shop -p {"spec":{"selector":{"x":"y"}}}"#);
    eventually(selector, applied.as_str());

    let reason = || {
        user.kubectl("scale deployment shop --replicas 2");
        std::thread::sleep(Duration::from_millis(500));
        user.json("plan status --instance shop")["drift"][0]["reason"].as_str().unwrap_or("").to_owned()
    };
    eventually(
        reason,
        "it was edited by the field manager kubectl; it is not repaired: somebody keeps undoing the repairs, so they back off",
    );
    assert_eq!(user.history("shop"), ["deploy COMPLETE"]);
    assert_eq!(
        user.kubectl("get events --field-selector involvedObject.kind=Job,reason=SuccessfulCreate -o name")
            .lines()
            .count(),
        1
    );
}

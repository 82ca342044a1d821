use super::*;
use crate::controller::{administrator, apply_package, comes_to, controller, field};
use crate::http::get;
use crate::user::eventually;

#[test]
#[ignore = "needs the test bed"]
fn an_instance_declares_its_policies_and_the_controller_carries_them_out() {
    let user = administrator();
    write_package(&user);
    let running = controller(&user, "--listen 0").until("Listening on");
    let url = running.last_word();
    apply_package(&user, "db");
    comes_to(&user, "deploy COMPLETE ResourcesReady");
    let edit = |spec: &str| {
        user.write("patch.yaml", format!("spec: {spec}"));
        user.kubectl(&format!(
            "patch instance it --type merge --patch-file {}",
            user.path("patch.yaml").display()
        ));
    };
    let level = || user.kubectl("get configmap it --ignore-not-found -o jsonpath={.data.level}");

    edit("{schedules: {backup: '0 3 * *'}}");
    comes_to(&user, "deploy COMPLETE Refused");
    edit(&format!(
        "{{schedules: {{backup: '@every 2s'}}, windows: ['{CLOSED}'], drift: repair, parameters: {{LEVEL: new}}}}"
    ));
    comes_to(&user, "backup COMPLETE PlanInProgress");
    assert!(field(&user, "it", ".status.nextWindow").ends_with("-02-29T04:17:00.000Z"));
    edit("{schedules: null}");
    user.kubectl("delete configmap it");
    eventually(level, "first-level");
    assert_eq!(user.kubectl("get configmap it -o jsonpath={.metadata.ownerReferences[0].kind}"), "Instance");

    user.apply("{apiVersion: phaseline.dev/v1, kind: PlanRun, metadata: {name: go}, spec: {instance: it, action: retry, now: true}}");
    comes_to(&user, "update COMPLETE ResourcesReady");
    assert_eq!(level(), "new");
    assert!(get(&url, "/metrics").1.contains("phaseline_reconcile_errors_total "));
}

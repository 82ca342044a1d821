//! `examples/noticeboard`, a chart with hooks.

use super::images::{NGINX, SHELL};
use super::tenant::Tenant;
use crate::subject::says;

#[test]
#[ignore = "needs the real node"]
fn a_kill_in_a_hook_starts_no_second_job_and_the_chart_goes_through_its_whole_life() {
    let user = Tenant::new();
    user.write(
        "values.yaml",
        format!("{{image: '{}', toolsImage: '{}', migration: {{command: sleep 6}}}}", *NGINX, *SHELL),
    );
    let job = || user.kubectl("get job it-migrate -o jsonpath={.metadata.uid}");
    let password = || user.kubectl("get secret it-admin -o jsonpath={.data.password}");
    let shows = |notice| user.comes_to_print("deployment/it", "wget -qO- 127.0.0.1", notice);

    user.start("install examples/noticeboard --instance it -f values.yaml --set notice=first")
        .until("it has not finished")
        .killed();
    let first_job = job();
    user.ok("resume");
    assert_eq!(job(), first_job);
    assert_eq!(user.list("pods -l job-name=it-migrate").len(), 1);
    shows("first");
    let first_password = password();
    user.completes("test it");

    user.write("failing.yaml", "{notice: second, migration: {command: 'echo no such table; exit 1'}}");
    says(&user.exits(1, "update it -f failing.yaml").err, &["no such table"]);
    shows("first");
    user.completes("update it --set-string migration.command=true");
    shows("second");
    user.completes("rollback it --to 1");
    shows("first");
    assert_eq!(password(), first_password);

    user.completes("uninstall it --purge");
    user.comes_to_have_no_workloads();
}

//! Several commands on one state folder, and commands that are killed.

use std::collections::BTreeSet;

use crate::user::User;

pub fn completed_tasks(progress: &str) -> BTreeSet<&str> {
    let paths = progress.lines().filter_map(|line| line.strip_suffix(" COMPLETE")?.rsplit(' ').next());
    paths.filter(|path| path.matches('/').count() == 3).collect()
}

/// `look` is called while the Job runs and no process does, and again at the end.
fn killed_and_resumed<T: PartialEq + std::fmt::Debug>(user: &User, options: &str, look: impl Fn() -> T) {
    let install = user.start(&format!("install examples/ledger --instance l --create-namespace{options}"));
    let killed = install.until("(Job l-schema").signal("KILL").exits(-1);
    let before = look();
    let before_tasks = completed_tasks(&killed.err);
    assert_eq!(user.history("l"), ["deploy IN_PROGRESS"]);
    let resumed = user.exits(0, "resume");
    assert!(
        before_tasks.len() >= 3 && before_tasks.iter().all(|task| !resumed.err.contains(task)),
        "{}",
        resumed.err
    );
    assert_eq!(before_tasks.len() + completed_tasks(&resumed.err).len(), 6);
    assert_eq!((user.history("l"), look()), (vec!["deploy COMPLETE".into()], before));
}

#[test]
fn kill_9_then_resume_on_the_simulation() {
    let user = User::simulating();
    user.write("faults.yaml", "pods: [{name: l-schema, delay: 1h}, {delay: 0s}]");
    killed_and_resumed(&user, " --faults faults.yaml", || ());
}

#[test]
#[ignore = "needs the test bed"]
fn kill_9_then_resume_creates_no_job_twice() {
    let user = User::on_the_bed();
    killed_and_resumed(&user, "", || user.kubectl("get job l-schema -o jsonpath={.metadata.uid}"));
    assert_eq!(user.kubectl("get pods -l job-name=l-schema -o name").lines().count(), 1);
}

fn stuck_install(user: &User, name: &str) -> crate::user::Running {
    user.write("stuck.yaml", "pods: [{name: stuck, delay: 1h}, {delay: 0s}]");
    user.start(&format!("install examples/storefront/cache --instance {name} --faults stuck.yaml"))
        .until("is pending")
}

#[test]
fn ctrl_c_says_how_to_go_on() {
    let user = User::simulating();
    let install = stuck_install(&user, "stuck");
    assert_eq!(user.json("plan status --instance stuck")["run"]["status"], "IN_PROGRESS");
    assert!(install.signal("INT").exits(130).err.contains("`phaseline --simulate resume`"));
    assert_eq!(user.ok("resume"), "stuck: deploy COMPLETE (simulated)\n");
}

#[test]
fn a_waiting_command_takes_over_from_a_killed_holder() {
    let user = User::simulating();
    let holder = stuck_install(&user, "stuck");
    user.ok("install examples/ledger --instance l");
    user.write("slow.yaml", "pods: [{delay: 2s}]");
    let guest = user.start("plan trigger --instance l --name backup --faults slow.yaml").until("is pending");
    holder.signal("KILL").exits(-1);
    guest.exits(0);
    assert_eq!(user.history("l"), ["deploy COMPLETE", "backup COMPLETE"]);
}

#[test]
fn serve_runs_what_others_record() {
    let user = User::simulating();
    let state = format!("--state {}", "a-path-longer-than-a-socket-may-have/".repeat(4));
    user.ok(&format!("install examples/storefront/cache --instance early --no-wait {state}"));
    let serve = user.start(&format!("serve {state}")).until("early deploy COMPLETE");
    assert!(
        user.exits(0, &format!("install examples/storefront/cache --instance late --no-wait {state}"))
            .err
            .contains("serve process")
    );
    serve.until("late deploy COMPLETE").signal("TERM").exits(0);
}

#[test]
fn twenty_commands_at_once_all_succeed() {
    let user = User::simulating();
    let running: Vec<_> = (0..20)
        .map(|number| user.start(&format!("install examples/storefront/cache --instance c{number}")))
        .collect();
    for command in running {
        drop(command.exits(0));
    }
    for number in 0..20 {
        assert_eq!(user.history(&format!("c{number}")), ["deploy COMPLETE"]);
    }
}

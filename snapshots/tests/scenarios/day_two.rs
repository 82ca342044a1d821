//! Hung plans, the queue, and what a later run repeats.

use std::time::Duration;

use phaseline::Request;
use phaseline_snapshots::Scenario;

use crate::draft::{Draft, config_map, deployment, draft, job, pipe_pod, workload};
use crate::stories::{note_history, note_instances, renew_pod_files, stories};

stories!([wrong_image, wrong_image_in_upgrade, past_a_hung_plan, held_behind_a_failure, jobs_and_pipes]);

const STUCK: &str = "is not ready";

fn stateful(version: &str, image: &str) -> Draft {
    let set = workload("StatefulSet", "db", "image: '$IMAGE'", "replicas: 2");
    draft("app", version).param("IMAGE", &format!("default: '{image}'")).apply("db", &[&set]).plans("db")
}

async fn wrong_image(s: &mut Scenario) {
    let web = draft("web", "1.0.0")
        .param("IMAGE", "default: never-ready")
        .apply("web", &[&deployment("web", "$IMAGE")])
        .plans("web");
    for (name, kind, package) in
        [("web", "Deployment", web), ("app", "StatefulSet", stateful("1.0.0", "never-ready"))]
    {
        s.submit(&format!("a {kind} hangs on a wrong image"), Request::install(s.id(name), package)).await;
        s.until(STUCK).await;
        s.run("update with the right one", Request::update(s.id(name)).set("IMAGE", "right")).await;
        note_history(s, name).await;
    }
}

async fn wrong_image_in_upgrade(s: &mut Scenario) {
    s.run("install", Request::install(s.id("app"), stateful("1.0.0", "db:1"))).await;
    s.submit(
        "2.0.0 has a wrong image",
        Request::upgrade(s.id("app"), Some(stateful("2.0.0", "never-ready").into())),
    )
    .await;
    s.until(STUCK).await;
    s.run("update with the right one reruns the upgrade", Request::update(s.id("app")).set("IMAGE", "db:2"))
        .await;
    note_history(s, "app").await;
    note_instances(s).await;
}

async fn past_a_hung_plan(s: &mut Scenario) {
    let package = |version| {
        draft("app", version)
            .apply("repair", &[&job("repair", "never-ready")])
            .plans("nothing")
            .plan("repair", "repair")
    };
    s.run("install", Request::install(s.id("app"), package("1.0.0"))).await;
    s.submit("a plan hangs", Request::trigger(s.id("app"), "repair")).await;
    s.until(STUCK).await;
    s.run("plan cancel", Request::cancel(s.id("app"))).await;
    s.submit("it hangs again", Request::trigger(s.id("app"), "repair")).await;
    s.until(STUCK).await;
    s.submit("an upgrade queues behind it", Request::upgrade(s.id("app"), Some(package("1.1.0").into())))
        .await;
    s.crash(Duration::ZERO).await;
    note_instances(s).await;
    s.run("upgrade --force", Request::upgrade(s.id("app"), Some(package("1.1.0").into())).force(true)).await;
    note_history(s, "app").await;
}

async fn held_behind_a_failure(s: &mut Scenario) {
    let package = |version, upgrade| {
        let package = draft("app", version)
            .param("SIZE", "default: small, trigger: resize")
            .apply("size", &[&config_map("size", "$SIZE")]);
        let package = package.task("broken", "Dummy", "wantErr: true, fatal: true");
        package
            .plan("deploy", "size")
            .plan("resize", "size")
            .plan("backup", "nothing")
            .plan("upgrade", upgrade)
    };
    let upgrade = Request::upgrade(s.id("app"), Some(package("2.0.0", "broken").into()));
    s.run("install", Request::install(s.id("app"), package("1.0.0", "nothing"))).await;
    s.run("the upgrade fails, and stays owed", upgrade.clone()).await;
    s.run("the same upgrade again is held", upgrade).await;
    s.run(
        "a change reruns the owed plan, and its own queues behind",
        Request::update(s.id("app")).set("SIZE", "large"),
    )
    .await;
    s.run("a plan asked for by name may run", Request::trigger(s.id("app"), "backup")).await;
    note_instances(s).await;
    s.run("plan cancel --force drops the debt", Request::cancel(s.id("app")).force(true)).await;
    note_instances(s).await;
}

async fn jobs_and_pipes(s: &mut Scenario) {
    let package = |version| {
        let package = draft("app", version)
            .param("TOOL", "default: one")
            .param("TARGET", "default: nightly")
            .param("OTHER", "default: a");
        let package = package.file("pod", &pipe_pod("$TOOL")).task(
            "key",
            "Pipe",
            "pod: pod, pipe: [{file: /tmp/tls.key, kind: Secret, key: key}]",
        );
        let package =
            package.apply("init", &[&job("init", "init")]).apply("dump", &[&job("dump", "dump:$TARGET")]);
        let package = package.apply("use", &[&config_map("use", "{{ .Pipes.key }} $OTHER")]);
        package.plan("deploy", "key init use").plan("backup", "dump").plan("rotate", "key")
    };
    let id = s.id("app");
    s.run("install", Request::install(id.clone(), package("1.0.0"))).await;
    s.run("deploy again repeats neither the Pipe nor the Job", Request::trigger(id.clone(), "deploy")).await;
    s.run(
        "nor does an upgrade",
        Request::upgrade(id.clone(), Some(package("1.1.0").into())).set("OTHER", "b"),
    )
    .await;
    renew_pod_files();
    s.run(
        "a value that alters the Pipe's pod repeats the Pipe",
        Request::update(id.clone()).set("TOOL", "two"),
    )
    .await;
    renew_pod_files();
    s.run("so does a plan that is asked for by name", Request::trigger(id.clone(), "rotate")).await;
    s.run("backup -p TARGET=manual", Request::trigger(id.clone(), "backup").set("TARGET", "manual")).await;
    s.run("the same backup runs again", Request::trigger(id.clone(), "backup").set("TARGET", "manual")).await;
    s.note(format!("TARGET is {}", s.engine().params(&id).await.unwrap()["TARGET"]));
}

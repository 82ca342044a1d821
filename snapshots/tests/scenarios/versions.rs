//! Constraints, policies, edges and proposals.

use std::time::Duration;

use phaseline::StepSize::{Major, Minor, Patch};
use phaseline::{Request, Source};
use phaseline_snapshots::Scenario;

use crate::draft::{Draft, draft};
use crate::snapshot;
use crate::stories::{note_history, note_instances};

fn release(name: &str, version: &str, declares: &str) -> Draft {
    draft(name, version).with(declares).plans("nothing")
}

fn offer(s: &Scenario, name: &str, releases: &[(&str, &str)]) {
    for (version, declares) in releases.iter() {
        s.offer(release(name, version, declares).build());
    }
}

fn install(s: &Scenario, instance: &str, package: &str) -> Request {
    Request::install(s.id(instance), Source::Name(package.into()))
}

fn upgrade(s: &Scenario, instance: &str) -> Request {
    Request::upgrade(s.id(instance), None)
}

async fn note_why(s: &Scenario, instance: &str) {
    let why = s.engine().explain(&s.id(instance)).await.unwrap();
    let proposals = s.engine().proposals(None).await.unwrap();
    let reasons =
        proposals.iter().fold(why.reasons.join(" | "), |text, proposal| text.replace(&proposal.id, "ID"));
    s.note(format!("why {}, and not {}: {reasons}", why.installed, why.newest.unwrap()));
}

#[tokio::test(start_paused = true)]
async fn the_highest_is_installed_and_stays() {
    let mut s = Scenario::simulated().await;
    offer(&s, "db", &[("1.0.0", ""), ("1.10.0", ""), ("1.9.0", ""), ("2.0.0-rc.1", "")]);
    s.run("install with no version", install(&s, "any", "db")).await;
    s.run("install within a range", install(&s, "old", "db").version("<1.10")).await;
    offer(&s, "db", &[("1.10.1", ""), ("2.0.0", "")]);
    let first = s.check("newer versions appear").await;
    assert_eq!(s.check("a second check finds the same").await, first);
    note_instances(&s).await;
    note_why(&s, "any").await;
    note_why(&s, "old").await;
    s.run("approve", Request::approve(&first[0].id)).await;
    s.run("lift the other's range", Request::set_policy(s.id("old")).version("")).await;
    note_why(&s, "old").await;
    note_instances(&s).await;
    snapshot("versions_1_highest_stays", &s.brief());
}

#[tokio::test(start_paused = true)]
async fn a_version_that_was_rolled_back_waits_for_a_person() {
    let mut s = Scenario::simulated().await;
    offer(&s, "db", &[("1.0.0", "")]);
    s.run("install", install(&s, "it", "db").auto_upgrade(Some(Minor))).await;
    offer(&s, "db", &[("1.1.0", "")]);
    s.check("a newer version appears").await;
    s.run("roll back", phaseline::request::Rollback::new(s.id("it")).into()).await;
    let proposals = s.check("a check does not take it again").await;
    note_why(&s, "it").await;
    s.run("approve", Request::approve(&proposals[0].id)).await;
    snapshot("versions_rolled_back", &s.brief());
}

#[tokio::test(start_paused = true)]
async fn a_policy_is_the_largest_step() {
    let mut s = Scenario::simulated().await;
    offer(&s, "pg", &[("16.1.0", "channels: [v16, stable]")]);
    for (name, step) in [("patch", Patch), ("minor", Minor), ("major", Major)] {
        s.run(&format!("install under {name}"), install(&s, name, "pg").auto_upgrade(Some(step))).await;
    }
    s.run("install in channel v16", install(&s, "v16", "pg").channel("v16").auto_upgrade(Some(Major))).await;
    offer(&s, "pg", &[("16.2.0", "channels: [v16, stable]"), ("17.0.0", "channels: [v17, stable]")]);
    s.check("16.2.0 and 17.0.0 appear").await;
    note_instances(&s).await;
    note_why(&s, "v16").await;
    snapshot("versions_2_policies", &s.brief());
}

#[tokio::test(start_paused = true)]
async fn a_small_step_cannot_hide_a_large_one() {
    let mut s = Scenario::simulated().await;
    let parent = |version, db| release("shop", version, "").child("db", db, "").plans("db").build();
    offer(&s, "db", &[("1.0.0", "")]);
    offer(&s, "zk", &[("0.3.2", "appVersion: 3.4.14")]);
    offer(&s, "web", &[("1.0.0", "appVersion: 2.0.0")]);
    s.offer(parent("1.0.0", "^1"));
    for name in ["shop", "web", "zk"] {
        s.run(&format!("install {name} under patch"), install(&s, name, name).auto_upgrade(Some(Patch)))
            .await;
    }
    offer(&s, "db", &[("1.0.1", ""), ("1.1.0", ""), ("2.0.0", "")]);
    offer(&s, "zk", &[("0.3.3", "appVersion: 3.6.2")]);
    offer(&s, "web", &[("1.0.0", "appVersion: 2.0.1")]);
    s.offer(parent("1.0.1", "^2"));
    let proposals = s
        .check("patches appear: of an operator, of an application alone, of a child, and of its parent")
        .await;
    s.note(format!("web runs {:?}", s.engine().status(&s.id("web")).await.unwrap().app_version));
    note_instances(&s).await;
    note_why(&s, "shop-db").await;
    s.run("approve the parent's", Request::approve(&proposals[0].id)).await;
    note_instances(&s).await;
    snapshot("versions_3_hidden_steps", &s.brief());
}

#[tokio::test(start_paused = true)]
async fn bystanders_stay_and_the_required_move_first() {
    let mut s = Scenario::simulated().await;
    offer(&s, "a", &[("0.5.2", ""), ("0.7.0", "")]);
    offer(&s, "b", &[("1.0.0", "")]);
    s.run("install a at a starting version", install(&s, "a", "a").starting_version("0.5.2")).await;
    s.run("install b", install(&s, "b", "b")).await;
    offer(&s, "b", &[("1.1.0", "")]);
    let proposals = s.check("b has a newer version too").await;
    s.run("approve b's", Request::approve(&proposals[1].id)).await;
    note_instances(&s).await;

    let slow = |version| {
        release("store", version, "")
            .apply("db", &[&crate::draft::deployment("db", version)])
            .plans("db")
            .build()
    };
    s.offer(slow("1.0.0"));
    offer(&s, "app", &[("1.0.0", "requires: [{package: store, version: ^1}]")]);
    s.run("install store", install(&s, "store", "store")).await;
    s.run("install app, which requires it", install(&s, "app", "app")).await;
    s.offer(slow("2.0.0"));
    s.check("store 2 appears, which app cannot use").await;
    note_why(&s, "store").await;
    offer(&s, "app", &[("2.0.0", "requires: [{package: store, version: ^2}]")]);
    let proposals = s.check("app 2 appears, which needs it").await;
    s.submit("approve the pair", Request::approve(&proposals[1].id)).await;
    s.until("change Deployment").await;
    s.crash(Duration::from_secs(1)).await;
    s.settle().await;
    note_instances(&s).await;
    snapshot("versions_4_bystanders", &s.brief());
}

#[tokio::test(start_paused = true)]
async fn constraints_that_clash_are_named() {
    let mut s = Scenario::simulated().await;
    offer(
        &s,
        "db",
        &[
            ("1.0.0", "channels: [stable]"),
            ("1.1.0", "channels: [stable]\nreplaces: 1.0.0"),
            ("2.0.0", "channels: [fast]\nreplaces: 1.1.0"),
            ("3.0.0", "channels: [edge]\nreplaces: 2.9.0"),
        ],
    );
    offer(&s, "app", &[("1.0.0", "requires: [{package: db, version: ^1}]")]);
    offer(&s, "rival", &[("1.0.0", "conflicts: [{package: db, version: <2}]")]);
    s.run("a version outside the channel", install(&s, "db", "db").version("2.0.0").channel("stable")).await;
    s.run("what is required is not there", install(&s, "app", "app")).await;
    s.run("install db", install(&s, "db", "db").channel("stable")).await;
    s.run("install app", install(&s, "app", "app")).await;
    s.run("install what conflicts with db", install(&s, "rival", "rival")).await;
    s.run("a flag does not override the stored channel", upgrade(&s, "db").version("2.0.0")).await;
    s.run("upgrade past what app requires", upgrade(&s, "db").channel("fast")).await;
    s.run("uninstall what app requires", Request::uninstall(s.id("db"))).await;
    s.run("a channel that no edge leads to", Request::set_policy(s.id("db")).channel("edge")).await;
    s.run("uninstall app", Request::uninstall(s.id("app"))).await;
    s.run("a channel that an edge leads to", Request::set_policy(s.id("db")).channel("fast")).await;
    s.check("check").await;
    snapshot("versions_5_clashes", &s.brief());
}

#[tokio::test(start_paused = true)]
async fn edges_are_walked_hop_by_hop() {
    let mut s = Scenario::simulated().await;
    for (version, edges) in [
        ("1.0.0", ""),
        ("1.1.0", "replaces: 1.0.0"),
        ("1.1.1", "replaces: 1.0.0\nskips: [1.1.0]"),
        ("1.2.0", "replaces: 1.1.1"),
        ("1.3.0", "skipRange: '>=1.2 <1.3'"),
        ("5.0.0", "replaces: 4.0.0"),
    ] {
        s.offer(
            release("db", version, edges)
                .apply("db", &[&crate::draft::deployment("db", &format!("db:{version}"))])
                .plans("db")
                .build(),
        );
    }
    s.run("install", install(&s, "db", "db").starting_version("1.0.0")).await;
    s.check("check").await;
    s.script("requests: [{verb: apply, kind: Deployment, times: 1}, {verb: apply, kind: Deployment, times: 1, error: fatal, message: denied}]");
    s.run("upgrade, and the second hop fails", upgrade(&s, "db")).await;
    note_instances(&s).await;
    s.check("a check leaves it alone").await;
    note_why(&s, "db").await;
    s.submit("retry, and be killed", Request::retry(s.id("db"))).await;
    s.until("change Deployment").await;
    s.crash(Duration::from_secs(1)).await;
    s.settle().await;
    note_history(&s, "db").await;
    s.run("down", upgrade(&s, "db").version("1.2.0")).await;
    s.run("off the edges", upgrade(&s, "db").version("5.0.0")).await;
    s.run("off the edges, by the flag", upgrade(&s, "db").version("5.0.0").ignore_edges(true)).await;
    s.run("down, by the flag", upgrade(&s, "db").version("1.2.0").allow_downgrade(true)).await;
    note_instances(&s).await;
    snapshot("versions_6_edges", &s.brief());
}

#[tokio::test(start_paused = true)]
async fn a_proposal_goes_stale() {
    let mut s = Scenario::simulated().await;
    let db = |version, remark: &str| release("db", version, remark).param("SIZE", "default: 1").build();
    s.offer(db("1.0.0", ""));
    s.run("install", install(&s, "db", "db")).await;
    s.offer(db("1.1.0", ""));
    let first = s.check("check").await.remove(0).id;
    s.offer(db("1.1.0", "description: published again"));
    s.run("approve, after the package has changed", Request::approve(&first)).await;
    let second = s.check("check").await.remove(0).id;
    s.run("update", Request::update(s.id("db")).set("SIZE", "2")).await;
    assert!(s.engine().proposals(None).await.unwrap()[0].stale);
    s.run("approve, after the instance has changed", Request::approve(&second)).await;
    let third = s.check("check").await.remove(0).id;
    s.offer(db("1.2.0", ""));
    s.run("approve, after a newer version has appeared", Request::approve(&third)).await;
    s.run("approve again", Request::approve(&third)).await;
    note_instances(&s).await;
    snapshot(
        "versions_7_stale",
        &s.brief().replace(&first, "FIRST").replace(&second, "SECOND").replace(&third, "THIRD"),
    );
}

#[tokio::test(start_paused = true)]
async fn an_obstacle_is_reported_once() {
    let mut s = Scenario::simulated().await;
    offer(&s, "db", &[("1.0.0", "")]);
    s.run("install", install(&s, "db", "db").auto_upgrade(Some(Minor))).await;
    s.offer(release("db", "1.1.0", "").param("KEY", "required: true").build());
    s.check("a version needs a new value").await;
    s.crash(Duration::ZERO).await;
    let proposals = s.check("the next check is quiet").await;
    s.run("approve", Request::approve(&proposals[0].id)).await;
    s.run("upgrade with the value", upgrade(&s, "db").set("KEY", "x")).await;
    s.offer(release("db", "1.2.0", "").task("nothing", "Dummy", "wantErr: true, fatal: true").build());
    s.check("a version's plan fails").await;
    s.check("the next check does not run it again").await;
    note_history(&s, "db").await;
    snapshot("versions_8_obstacle", &s.brief());
}

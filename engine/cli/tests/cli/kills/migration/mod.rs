//! State that release 0.1 wrote, with runs in flight, is opened and resumed. Each round starts from it anew.
//!
//! `fixtures/release-0.1/make.py` shows what is in flight.

mod real_node;

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::killer::{End, GoOn, Killer};
use super::site::Site;
use crate::migration_checks::{Fingerprints, unpack};

/// Gives the instances' statuses. No Job may start twice on the way.
fn resume_through_kills(killer: &mut Killer, site: &Site) -> Vec<Value> {
    if fastrand::u8(..4) > 0 {
        killer.kill_while_opening(site);
    }
    killer.see_through(site, "resume", GoOn::SameCommand, End::Success);
    let jobs = site.journal.take();
    assert_eq!(jobs.iter().collect::<BTreeSet<_>>().len(), jobs.len(), "a Job has run twice: {jobs:?}");
    site.look()
}

/// Has the fixture's state folder, and gives the objects that are in its simulated cluster.
fn site_with_the_folder() -> (Site, Fingerprints) {
    let site = Site::simulated();
    unpack(site.user(), "folder.tgz");
    site.look();
    let objects = Fingerprints::of(&site.objects());
    (site, objects)
}

/// Where each instance stands, which objects there are, and which of 0.1's have been changed or deleted.
fn outcome(statuses: &[Value], before: &Fingerprints, site: &Site) -> Value {
    let standing = |it: &Value| {
        let run = ["id", "plan", "status"].map(|key| &it["run"][key]);
        json!([
            it["instance"],
            it["uid"],
            it["state"],
            it["revision"],
            it["operatorVersion"],
            it["queued"],
            run
        ])
    };
    let after = Fingerprints::of(&site.objects());
    json!({
        "instances": statuses.iter().map(standing).collect::<Vec<_>>(),
        "objects": after.names().collect::<Vec<_>>(),
        "disturbed": before.disturbed_in(&after),
    })
}

/// The tests in `crate::migration` check that the outcome without kills is the right one.
#[test]
fn on_the_simulation() {
    let (undisturbed, before) = site_with_the_folder();
    undisturbed.json("resume");
    let expected = outcome(&undisturbed.look(), &before, &undisturbed);

    let mut killer = Killer::new("The migration", &undisturbed);
    while killer.next_round().is_some() {
        let (site, before) = site_with_the_folder();
        let statuses = resume_through_kills(&mut killer, &site);
        assert_eq!(outcome(&statuses, &before, &site), expected);
    }
}

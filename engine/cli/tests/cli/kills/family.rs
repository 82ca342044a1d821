//! An update and a named plan go through three generations of children.

use serde_json::json;

use super::killer::{End, GoOn, Killer};
use super::site::{Site, Store};
use crate::crashes::write_family;
use crate::real_node::tenant::Tenant;
use crate::user::User;

const FAMILY: [&str; 4] = ["top", "top-left", "top-left-leaf", "top-right"];

fn play(site: &Site) {
    write_family(site.user());
    site.json("install ./top --instance top");
    let mut history = vec!["deploy COMPLETE"];
    let mut killer = Killer::new("A family", site);
    while let Some(round) = killer.next_round() {
        killer.see_through(site, &format!("update top -p V={round}"), GoOn::Either, End::Success);
        killer.see_through(site, "plan trigger top --name backup", GoOn::Resume, End::Success);

        history.extend(["deploy COMPLETE", "backup COMPLETE"]);
        for member in FAMILY {
            assert_eq!(site.history(member), history, "{member} has one run for each request");
            assert_eq!(site.json(&format!("get params {member}"))["V"], round.to_string());
        }
        assert_eq!(site.json("get objects top --drift"), json!([]));
    }
}

#[test]
fn on_the_simulation() {
    play(&Site::simulated());
}

#[test]
#[ignore = "needs the test bed"]
fn on_a_real_server() {
    play(&Site::of(Tenant::of(User::on_the_bed()), Store::Folder));
}

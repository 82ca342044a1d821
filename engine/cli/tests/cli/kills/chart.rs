//! A chart with hooks is installed, given another value and uninstalled.

use serde_json::json;

use super::killer::{End, GoOn, Killer};
use super::site::Site;

fn play(site: &Site) {
    let mut killer = Killer::new("A chart", site);
    while killer.next_round().is_some() {
        let install = format!("install packages/chart --instance it --set image={},value=one", site.image());
        killer.see_through(site, &install, GoOn::Either, End::Success);
        site.journal.assert_has_gained(&["it before one", "it also one", "it after one"]);
        site.assert_has_values(&["it=one", "it-one=one"]);
        let password = site.passwords()["it-password"].clone();

        killer.see_through(site, "update it --set value=two", GoOn::Either, End::Success);
        site.journal.assert_has_gained(&["it before two", "it also two", "it after two"]);
        site.assert_has_values(&["it=two", "it-two=two"]);
        assert_eq!(site.passwords()["it-password"], password);
        assert_eq!(site.history("it"), ["deploy COMPLETE", "upgrade COMPLETE"]);
        let status = site.json("status it");
        assert_eq!([&status["state"], &status["revision"]], [&json!("CONVERGED"), &json!(2)]);

        killer.see_through(site, "uninstall it --ignore-not-found", GoOn::Either, End::Success);
        site.journal.assert_has_gained(&["it before two", "it after two"]);
        site.assert_has_values(&[""; 0]);
        assert!(site.passwords().is_empty());
        assert_eq!(site.json("get instances"), json!([]));
    }
}

#[test]
fn on_the_simulation() {
    play(&Site::simulated());
}

mod real_node {
    #[test]
    #[ignore = "needs the real node"]
    fn with_real_containers() {
        super::play(&super::Site::on_the_node());
    }
}

//! `apply` grows a fleet in the order of its `needs`, and then prunes it in the opposite order.
//!
//! `web` needs `api`, which needs `db`. `side` needs nothing, so it changes at the same time as they do.

use serde_json::{Value, json};

use super::killer::{End, GoOn, Killer};
use super::site::Site;
use crate::migration_checks::{in_state, items};

fn play(site: &Site) {
    let mut killer = Killer::new("A fleet", site);
    while let Some(round) = killer.next_round() {
        let old = format!("a{round}");
        apply(&mut killer, site, &["web", "api", "db", "side"], &old);
        let expected = [format!("db hook {old}"), format!("api hook {old}"), format!("web hook {old}")];
        assert_eq!(journal_without_side(site, &old), expected);
        assert_eq!(site.history("web"), ["deploy COMPLETE"]);
        let password = site.passwords()["db-password"].clone();

        let new = format!("b{round}");
        apply(&mut killer, site, &["db", "side"], &new);
        let expected = [format!("db hook {new}"), format!("web hook {old}"), format!("api hook {old}")];
        assert_eq!(journal_without_side(site, &new), expected);
        assert_eq!(site.passwords()["db-password"], password);
        assert_eq!(site.json("status db")["revision"], 2 * round);
    }
}

/// Applies a file that lists these instances with this value, and checks that the cluster has no others.
fn apply(killer: &mut Killer, site: &Site, names: &[&str], value: &str) {
    let instances: Vec<_> = names.iter().map(|name| entry(site, name, value)).collect();
    let fleet =
        json!({"apiVersion": "phaseline.dev/v1", "kind": "Fleet", "name": "all", "instances": instances});
    site.user().write("fleet.yaml", fleet.to_string());
    killer.see_through(site, "apply -f fleet.yaml --prune", GoOn::SameCommand, End::Success);

    let config_maps = |name| [format!("{name}={value}"), format!("{name}-{value}={value}")];
    site.assert_has_values(&names.iter().flat_map(config_maps).collect::<Vec<_>>());
    let mut sorted = names.to_vec();
    sorted.sort_unstable();
    let statuses = site.json("get instances");
    assert_eq!(in_state(&statuses, "CONVERGED"), sorted.join(" "));
    assert_eq!(items(&statuses).len(), names.len());
    assert!(items(&statuses).iter().all(|status| status["leftoverObjects"] == json!([])), "{statuses}");
}

fn entry(site: &Site, name: &str, value: &str) -> Value {
    let needs = match name {
        "web" => vec![format!("{}/api", site.namespace())],
        "api" => vec![format!("{}/db", site.namespace())],
        _ => Vec::new(),
    };
    let hook = json!({"name": "hook", "events": "post-install,post-upgrade,pre-delete", "weight": 0});
    let values = json!({"image": site.image(), "value": value, "hooks": [hook]});
    json!({"name": name, "package": "./packages/chart", "needs": needs, "values": values})
}

/// Checks that the hook of `side` has run once, with this value, and gives the other new entries.
fn journal_without_side(site: &Site, value: &str) -> Vec<String> {
    let (side, others): (Vec<_>, _) = site.journal.take().into_iter().partition(|it| it.starts_with("side "));
    assert_eq!(side, [format!("side hook {value}")]);
    others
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

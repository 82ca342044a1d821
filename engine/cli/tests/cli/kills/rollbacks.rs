//! A change with `undo` steps is rolled back by request, and one that fails is rolled back automatically.

use super::killer::{End, GoOn, Killer};
use super::site::Site;

fn play(site: &Site) {
    let install = format!("install packages/rollbacks --instance it -p image={}", site.image());
    site.json(&format!("{install} --on-failure rollback --timeout 3m"));
    site.look();
    let password = site.passwords()["it-password"].clone();
    let mut history = vec!["deploy COMPLETE"];
    let mut killer = Killer::new("Rollbacks", site);
    while let Some(round) = killer.next_round() {
        killer.see_through(site, "update it -p value=good", GoOn::Either, End::Success);
        site.journal.assert_has_gained(&["expand good", "migrate good", "$ switch good"]);
        site.assert_has_values(&["it=good"]);

        killer.see_through(site, "rollback it", GoOn::Resume, End::Success);
        site.journal.assert_has_gained(&["$ undo switch good", "undo migrate good", "undo expand good"]);
        site.assert_has_values(&["it=first"]);

        // The step `switch` never starts, so it is not undone.
        killer.see_through(site, "update it -p value=bad", GoOn::Resume, End::Failure(1));
        site.journal.assert_has_gained(&["expand bad", "migrate bad", "undo migrate bad", "undo expand bad"]);
        site.assert_has_values(&["it=first"]);

        let status = site.json("status it");
        assert_eq!(status["state"], "CONVERGED");
        assert_eq!(status["revision"], 1 + 4 * round);
        assert_eq!(status["rolledBack"]["automatic"], true);
        assert_eq!(site.passwords()["it-password"], password);
        for update in ["update COMPLETE", "update FATAL_ERROR"] {
            history.extend([update, "undo COMPLETE", "deploy COMPLETE"]);
        }
        assert_eq!(site.history("it"), history);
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

//! A runbook with an output, an approval, a loop and `finally` is rejected once and approved once.

use super::killer::{End, GoOn, Killer};
use super::site::Site;
use crate::migration_checks::text;

fn play(site: &Site) {
    site.json(&format!("install packages/runbook --instance it -p image={} --timeout 3m", site.image()));
    let mut history = vec!["deploy COMPLETE"];
    let mut killer = Killer::new("A runbook", site);
    while killer.next_round().is_some() {
        run_up_to_the_approval(&mut killer, site);
        killer.see_through(site, "plan reject it", GoOn::Resume, End::Failure(0));
        site.journal.assert_has_gained(&["finally"]);

        let token = run_up_to_the_approval(&mut killer, site);
        killer.see_through(site, "plan approve it", GoOn::Resume, End::Success);
        let mut expected = Vec::new();
        for item in ["a", "b", "c"] {
            expected.extend([format!("$ item {item}"), format!("item {item} {token}")]);
        }
        expected.push("finally".into());
        site.journal.assert_has_gained(&expected);
        assert_eq!(site.json("get outputs it")["token"], token);

        history.extend(["work FATAL_ERROR", "work COMPLETE"]);
        assert_eq!(site.history("it"), history);
    }
}

/// Gives the output of the first command. On the real node, it is another each time that the command runs.
fn run_up_to_the_approval(killer: &mut Killer, site: &Site) -> String {
    killer.see_through(site, "plan trigger it --name work", GoOn::Resume, End::Approval);
    site.journal.assert_has_gained(&["$ token"]);
    let token = text(&site.json("get outputs it")["token"]).to_owned();
    assert_ne!(token, "");
    assert_eq!(site.json("status it")["approvals"][0]["message"], format!("Go on with {token}?"));
    token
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

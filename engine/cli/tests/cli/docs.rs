//! What the docs show is what happens.

use crate::user::{User, project};

fn page(path: &str) -> String {
    std::fs::read_to_string(project().join(path)).unwrap()
}

/// A line of `...` stands for any lines, or none.
fn fits(shown: &[&str], actual: &[&str]) -> bool {
    match shown.split_first() {
        None => actual.is_empty(),
        Some((&"...", rest)) => (0..=actual.len()).any(|skipped| fits(rest, &actual[skipped..])),
        Some((line, rest)) => actual.first() == Some(line) && fits(rest, &actual[1..]),
    }
}

fn follow(user: &User, tutorial: &str) {
    let blocks = tutorial.split("```console").skip(1).map(|block| block.split("\n```").next().unwrap());
    let commands: Vec<_> = blocks.flat_map(|block| block.split("\n$ ").skip(1)).collect();
    assert!(commands.len() > 15);
    for command in commands {
        let lines: Vec<_> = command.lines().collect();
        let status = lines[0].split_once("# exits with ").map_or(0, |(_, status)| status.parse().unwrap());
        let out = user.shell(lines[0]).exits(status).out;
        assert!(fits(&lines[1..], &Vec::from_iter(out.lines())), "$ {}\n{out}", lines[0]);
    }
}

#[test]
fn the_tutorial_works_as_written() {
    follow(&User::new(), &page("docs/tutorial.md"));
}

#[test]
#[ignore = "needs the test bed"]
fn the_tutorial_works_on_a_real_server() {
    // The runbook needs real containers, and `real_node::postgres` runs it with those.
    let tutorial = page("docs/tutorial.md");
    let (first_part, _) = tutorial.split_once("## Run a runbook").unwrap();
    follow(&User::on_the_bed(), &first_part.replace(" --simulate", "").replace(" (simulated)", ""));
}

#[test]
fn the_runbook_of_the_manual_is_valid() {
    let user = User::new();
    let manual = page("docs/runbooks.md");
    user.write("db/operator.yaml", manual.split("```").nth(1).unwrap().trim_start_matches("yaml"));
    assert_eq!(user.ok("package verify db"), "0 errors, 0 warnings\n");
}

#[test]
fn the_fleet_of_the_manual_converges() {
    let user = User::new();
    let manual = page("docs/fleets.md");
    let fleet = manual.split("```yaml").nth(1).unwrap().split("```").next().unwrap();
    let examples = project().join("examples");
    user.write("fleet.yaml", fleet.replace("./", &format!("{}/", examples.display())));
    assert!(user.ok("apply -f fleet.yaml --env prod --simulate").contains("Fleet platform has converged"));
}

#[test]
fn the_published_schemas_are_the_programs() {
    for name in ["operator", "params", "fleet"] {
        assert_eq!(
            User::new().ok(&format!("package schema {name}")),
            page(&format!("docs/schemas/{name}.json"))
        );
    }
}

#[test]
fn the_readme_embeds_as_the_minimal_example_does() {
    assert!(page("README.md").contains(&page("examples/programs/minimal.rs")));
}

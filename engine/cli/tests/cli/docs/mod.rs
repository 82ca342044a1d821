//! What the manual shows is what happens.
//!
//! These tests read `README.md` and every page of `docs/`. With `PHASELINE_PAGES=helm,fleets` they read only those.
//!
//! A command stands in a `console` block, on one line after `$ `, and its output follows. The blocks of a page run
//! in order, in a fresh home folder that has `examples/` and no kubeconfig. An `sh` block is only for commands that
//! build or test the project itself, and is not run.
//!
//! | in a page | meaning |
//! |---|---|
//! | `# exits with N`, after a command | Its exit status, which must otherwise be 0 |
//! | `&`, after a command | It keeps running until the page ends. The page goes on once it has printed the lines shown. |
//! | `$ export NAME=VALUE` | It holds for the rest of the page. |
//! | `...` | As a line of output, any lines or none. Within a line, any text. |
//! | `<!-- test: file PATH -->` | The next block is written to PATH. |
//! | `<!-- test: run COMMAND -->` | It runs a command that the reader need not see, which must succeed. |
//! | `<!-- test: cluster -->` | The next block or hidden command needs the test bed, kubectl, Helm, curl or a registry. |
//!
//! A page with `cluster` blocks runs whole in an ignored test, and without those blocks in the plain test.
//! `output` says how output is compared, and `terminal` what stands in for the reader's namespace, port and registry.

mod output;
mod page;
mod references;
mod terminal;

use page::Page;
use terminal::Terminal;

use crate::user::User;

/// Follows the pages side by side, since most of their time is spent in waiting for pods.
fn follow_all(pages: &[Page], open_terminal: fn(&Page) -> Terminal) {
    std::thread::scope(|scope| {
        for page in pages {
            let thread = std::thread::Builder::new().name(page.path.clone());
            thread.spawn_scoped(scope, move || open_terminal(page).follow(page)).unwrap();
        }
    });
}

#[test]
fn commands_print_what_the_pages_show() {
    follow_all(&Page::all(), |_| Terminal::without_a_cluster());
}

#[test]
#[ignore = "needs the test bed, Helm, curl and a registry"]
fn commands_that_need_a_cluster_print_what_the_pages_show() {
    let mut pages = Page::all();
    pages.retain(|page| page.blocks.iter().any(|block| block.needs_cluster));
    follow_all(&pages, Terminal::on_the_bed);
}

#[test]
#[ignore = "needs the test bed"]
fn the_tutorial_works_on_a_real_server() {
    // The runbook needs real containers, and `real_node::postgres` runs it with those.
    let tutorial = page::read("docs/tutorial.md");
    let (first_part, _) = tutorial.split_once("## Run a runbook").unwrap();
    let text = first_part.replace(" --simulate", "").replace(" (simulated)", "");
    let page = Page::parse("docs/tutorial.md", &text);
    Terminal::on_the_bed(&page).follow(&page);
}

#[test]
fn no_command_stands_in_a_block_that_is_not_run() {
    let mut untested = Vec::new();
    for page in Page::all() {
        let is_shell = |language: &str| ["", "sh", "bash", "shell"].contains(&language);
        for block in page.blocks.iter().filter(|block| block.file.is_none() && is_shell(&block.language)) {
            let words = block.lines.iter().flat_map(|line| line.split_whitespace());
            let mut previous = "";
            for word in words {
                // `cargo doc -p phaseline` names the crate.
                if word == "phaseline" && previous != "-p" {
                    untested.push(format!("{}:{}", page.path, block.line));
                }
                previous = word;
            }
        }
    }
    assert!(untested.is_empty(), "these belong in console blocks: {untested:#?}");
}

#[test]
fn the_readmes_first_command_prints_what_it_shows() {
    let readme = Page::read("README.md");
    let [commands, shown, ..] = &readme.blocks[..] else {
        panic!("the README must begin with its commands and their output");
    };
    let arguments = commands.lines[0].strip_prefix("cargo run -- ").unwrap();
    let screen = Terminal::without_a_cluster().last_screen(&format!("phaseline {arguments}"));
    assert!(output::fits(&shown.lines, &screen), "it prints:\n{screen}");
}

#[test]
fn the_readme_embeds_as_the_minimal_example_does() {
    assert!(page::read("README.md").contains(&page::read("examples/programs/minimal.rs")));
}

#[test]
fn the_published_schemas_are_the_programs() {
    for name in ["operator", "params", "fleet"] {
        assert_eq!(
            User::new().ok(&format!("package schema {name}")),
            page::read(&format!("docs/schemas/{name}.json"))
        );
    }
}

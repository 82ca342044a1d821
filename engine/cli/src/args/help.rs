//! The name that the program goes by, and an example for each command.

use std::path::Path;

use clap::CommandFactory;

use super::Cli;

/// Each begins with its command's words.
const EXAMPLES: &[&str] = &[
    "install ./kafka --instance events -n data --create-namespace -p BROKER_COUNT=5",
    "install kafka --catalog ./packages --version ^1.3 --dry-run",
    "install ./kafka --instance events --adopt",
    "install oci://registry.example/charts/podinfo --instance web --version ^6 -f values.yaml",
    "update web --set replicaCount=3",
    "update events -p BROKER_COUNT=7 --dry-run",
    "update --instance events --regenerate",
    "upgrade ./kafka-next --instance events --prune",
    "upgrade events ./kafka-next",
    "upgrade events ./kafka-next --on-failure rollback",
    "apply -f fleet.yaml --env prod --prune --store cluster",
    "apply -f fleet.yaml --dry-run --markdown",
    "test web",
    "rollback events",
    "rollback --instance events --to 3 --dry-run",
    "uninstall events",
    "uninstall events --ignore-not-found",
    "uninstall --instance events --keep-objects",
    "list -A",
    "status events",
    "history events --max 5",
    "diff events -p BROKER_COUNT=7",
    "diff events ./kafka-next --exit-code",
    "diff upgrade events ./kafka --install",
    "diff ./kafka-next --instance events",
    "health events",
    "ui",
    "ui --demo",
    "plan status --instance events",
    "plan history --instance events --timeline",
    "plan trigger --instance db --name backup -p BACKUP_NAME=friday",
    "plan approve --instance db --comment checked",
    "plan reject --instance db --step ask",
    "plan cancel --instance events",
    "plan retry --instance events",
    "get instances -A",
    "get revisions --instance events",
    "get params --instance events",
    "get params --instance events --revision 3",
    "get outputs --instance db -o json",
    "get values web --all",
    "get notes web",
    "policy set --instance db --schedule 'backup=0 3 * * *' --time-zone Europe/Berlin",
    "policy set --instance db --window '0 2 * * SUN=4h' --drift repair",
    "get objects --instance events --drift --exit-code",
    "policy set --instance events --channel stable --auto-upgrade patch",
    "upgrades check",
    "upgrades list",
    "upgrades approve 3fa85f6457 --dry-run",
    "upgrades why --instance events",
    "resume --timeout 10m",
    "serve --listen 8080",
    "gc",
    "export state.jsonl",
    "import state.jsonl --store cluster",
    "package new ./shop",
    "package verify ./shop -o json",
    "package render ./shop --plan deploy -p REPLICAS=3",
    "package graph ./shop --format dot",
    "package test ./shop --update",
    "package schema operator",
    "package schema fleet",
    "package create ./shop --destination ./site",
    "package push ./shop oci://registry.example/packages",
    "catalog index ./site",
    "catalog search kafka --catalog ./site/index.yaml",
    "completions bash",
    "controller crds",
    "controller manifests --image example.org/phaseline:1",
    "controller run --store cluster --watch-namespace data",
];

/// kubectl runs a program named `kubectl-phaseline` for `kubectl phaseline`.
pub fn program() -> &'static str {
    let is_plugin =
        std::env::args_os().next().is_some_and(|path| Path::new(&path).ends_with("kubectl-phaseline"));
    if is_plugin { "kubectl phaseline" } else { "phaseline" }
}

pub fn command() -> clap::Command {
    Cli::command().bin_name(program()).mut_subcommands(|command| with_examples(command, ""))
}

fn with_examples(command: clap::Command, above: &str) -> clap::Command {
    let words = format!("{above}{} ", command.get_name());
    let own = EXAMPLES.iter().filter(|example| format!("{example} ").starts_with(&words));
    let text: String = own.map(|example| format!("\n  {} {example}", program())).collect();
    command.after_help(format!("Examples:{text}")).mut_subcommands(|inner| with_examples(inner, &words))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_has_an_example_and_every_example_parses() {
        let root = command();
        let mut open: Vec<_> = root.get_subcommands().collect();
        while let Some(command) = open.pop() {
            assert!(command.get_after_help().unwrap().to_string().contains("phaseline"), "{command}");
            open.extend(command.get_subcommands());
        }
        for example in EXAMPLES {
            // Every second part lies between quotes, and is one word.
            let parts = example.split('\'').enumerate();
            let words =
                parts.flat_map(
                    |(place, part)| {
                        if place % 2 == 1 { vec![part] } else { part.split_whitespace().collect() }
                    },
                );
            command().try_get_matches_from(["phaseline"].into_iter().chain(words)).unwrap();
        }
    }
}

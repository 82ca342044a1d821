//! The `phaseline` command.
//!
//! A command is [prepared](prepare), carried to whichever process holds the state by a
//! [session], [executed](execute) there, and its answer is [printed](output).

mod adjustment;
mod args;
mod board;
mod cluster_store;
mod demo;
mod execute;
mod failure;
mod fleet_file;
mod folder;
mod holder;
mod host;
mod http;
mod kubeconfig;
mod local;
mod output;
mod page;
mod place;
mod prepare;
mod session;
mod target;
mod tls;
mod webhook;
mod wire;

use std::process::ExitCode;
use std::time::Duration;

use clap::FromArgMatches;

use self::args::{Cli, Command, Controller, Global, Top};
use self::failure::Failure;
use self::output::Printer;
use self::session::Session;
use self::wire::Answer;

fn main() -> ExitCode {
    let Cli { global, command } =
        Cli::from_arg_matches(&args::help::command().get_matches()).unwrap_or_else(|error| error.exit());
    output::log::start(global.log_format, command.stays_up());
    tls::install_provider();
    output::log::keep_caught_panics_quiet();
    let mut printer = Printer::new(&global);
    let mut adjustment = None;
    let outcome = match command {
        Top::Local(command) => local::run(command, &global, &printer),
        Top::Stateful(command) => match *command {
            Command::Export { file: Some(file) } => {
                stateful(Command::Export { file: None }, global, &mut printer)
                    .and_then(|answer| local::save(answer, &file))
            }
            command => command.translate().and_then(|translated| {
                adjustment = translated.adjustment;
                stateful(translated.command, global, &mut printer)
            }),
        },
        Top::Helm(spelling) => spelling.translate().and_then(|translated| {
            adjustment = translated.adjustment;
            stateful(translated.command, global, &mut printer)
        }),
        Top::Controller(Controller::Crds) => Ok(Answer::Manifests(phaseline_kube::controller::definitions())),
        Top::Controller(Controller::Manifests(options)) => {
            Ok(Answer::Manifests(local::manifests::all(&global, &options, &printer)))
        }
        Top::Controller(Controller::Run { mut share, tenancy, check_interval, serving }) => {
            share.namespaces.extend(global.namespace.clone());
            stateful(Command::Control { share, tenancy, check_interval, serving }, global, &mut printer)
        }
    };
    ExitCode::from(adjustment::finish(printer, outcome, adjustment))
}

/// The runtime, and with it the store, is gone before the lock is; and the lock is gone before the
/// answer is printed, so that a slow reader of it holds up nobody.
fn stateful(command: Command, global: Global, printer: &mut Printer) -> Result<Answer, Failure> {
    let mut lock = None;
    let runtime = tokio::runtime::Runtime::new().map_err(Failure::refused)?;
    let outcome =
        runtime.block_on(async { Session::open(global, command).await?.run(printer, &mut lock).await });
    // A catalog that hangs must not hold up the end.
    runtime.shutdown_timeout(Duration::from_secs(2));
    outcome
}

//! The `phaseline` command.
//!
//! A command is [prepared](prepare), carried to whichever process holds the state folder by a
//! [session], [executed](execute) there, and its answer is [printed](output).

mod args;
mod execute;
mod failure;
mod folder;
mod holder;
mod output;
mod prepare;
mod session;
mod target;
mod wire;

use std::process::ExitCode;

use clap::Parser;
use tracing_subscriber::EnvFilter;

use self::args::Cli;
use self::failure::Failure;
use self::output::Printer;
use self::session::Session;

fn main() -> ExitCode {
    let Cli { global, command } = Cli::parse();
    if let Ok(filter) = EnvFilter::try_from_default_env() {
        tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).init();
    }
    let mut printer = Printer::new(global.output);
    let mut lock = None;
    // The runtime, and with it the store, is gone before the lock is; and the lock is gone before
    // the answer is printed, so that a slow reader of it holds up nobody.
    let outcome = tokio::runtime::Runtime::new().map_err(Failure::refused).and_then(|runtime| {
        runtime.block_on(async { Session::open(global, command).await?.run(&mut printer, &mut lock).await })
    });
    drop(lock);
    ExitCode::from(printer.finish(outcome))
}

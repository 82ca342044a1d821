//! The `phaseline` command.
//!
//! A command is [prepared](prepare), carried to whichever process holds the state folder by a
//! [session], [executed](execute) there, and its answer is [printed](output).

mod args;
mod execute;
mod failure;
mod folder;
mod holder;
mod local;
mod output;
mod prepare;
mod session;
mod target;
mod wire;

use std::process::ExitCode;

use clap::Parser;
use tracing_subscriber::EnvFilter;

use self::args::{Cli, Top};
use self::failure::Failure;
use self::output::Printer;
use self::session::Session;

fn main() -> ExitCode {
    let Cli { global, command } = Cli::parse();
    if let Ok(filter) = EnvFilter::try_from_default_env() {
        tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).init();
    }
    #[expect(deprecated, reason = "the other provider needs more than Rust and a C compiler to build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let mut printer = Printer::new(global.output);
    let outcome = match command {
        Top::Local(command) => local::run(command, &printer),
        Top::Stateful(command) => {
            tokio::runtime::Runtime::new().map_err(Failure::refused).and_then(|runtime| {
                // The runtime, and with it the store, is gone before the lock is; and the lock is gone
                // before the answer is printed, so that a slow reader of it holds up nobody.
                let mut lock = None;
                let outcome = runtime.block_on(async {
                    Session::open(global, *command).await?.run(&mut printer, &mut lock).await
                });
                // A catalog that hangs must not hold up the end.
                runtime.shutdown_timeout(std::time::Duration::from_secs(2));
                outcome
            })
        }
    };
    ExitCode::from(printer.finish(outcome))
}

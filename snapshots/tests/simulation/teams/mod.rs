//! Several processes on one store: CI jobs that apply fleets, people who run commands, and one that stays up.

mod driver;
mod files;
mod model;

pub use self::driver::play;

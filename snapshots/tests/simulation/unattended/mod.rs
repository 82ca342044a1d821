//! One instance with a schedule, a window, automatic upgrades, drift repair and a receiver of alerts, on a clock that jumps.

pub mod alerts;
mod driver;
mod model;
mod observer;
pub mod slots;

pub use driver::play;

//! One instance with a schedule, a window, automatic upgrades, drift repair and a receiver of alerts, on a clock that jumps.

mod driver;
mod model;
mod observer;

pub use driver::play;

//! Seeds that play a random chart with hooks. Its model sees only the objects that the engine writes and deletes.

mod driver;
pub mod model;
mod observer;

pub use self::driver::play;

//! Leader election by a Lease. The clocks of the replicas need not agree: a follower counts from
//! when it last saw the Lease change, and the leader from before it last asked to renew it.
//!
//! The published crates for leader election tell who leads, but not until when. Fencing needs to know that.

mod election;
mod presence;
mod seat;
mod term;

pub use self::election::Election;
pub(crate) use self::presence::process_of;
#[cfg(test)]
pub(crate) use self::seat::Purpose;
#[cfg(feature = "controller")]
pub(crate) use self::seat::SHARE;
pub(crate) use self::seat::{Seat, shares_the_store};
pub use self::term::Lease;

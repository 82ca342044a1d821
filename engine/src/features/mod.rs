//! What the engine offers beyond running plans. The `api` layer gives each feature its methods.
//!
//! | module | job |
//! |---|---|
//! | `submit` | The way in for every request |
//! | `upgrades` | Automatic upgrades and proposals |
//! | `fleet` | Applies a fleet file |
//! | `preview`, `drift` | Dry runs, and what others have changed |
//! | `offline` | Renders a plan with no cluster |
//! | `unattended` | Schedules, drift repair and alerts |

pub(crate) mod drift;
pub mod fleet;
pub mod offline;
pub mod preview;
mod submit;
pub(crate) mod unattended;
pub mod upgrades;

pub(crate) use self::submit::submit;

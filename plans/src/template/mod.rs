//! An evaluator of Go templates, for packages and for Helm charts. It needs no cluster and does no I/O.
//!
//! | module | job |
//! |---|---|
//! | `package`, `set` | The two ways in: one template of a package, and all the templates of a chart |
//! | `execute` | Walks a syntax tree and writes the output |
//! | `syntax` | Parses a file, once, into a tree in which every function is already resolved |
//! | `functions`, `methods` | What a template can call |
//! | `format`, `encode` | Values as Go prints them, and as JSON, YAML and TOML |
//! | `session`, `meter` | What one rendering is given, and what it may spend |
//! | `inheritance` | Puts the values that Helm had made in the place of new random ones |
//! | `value` | Go's values. Copying one copies a pointer, and a map changes under all its names. |

mod context;
mod dialect;
mod encode;
mod execute;
mod format;
mod functions;
mod inheritance;
mod inline;
mod mentions;
mod meter;
mod methods;
mod package;
mod session;
mod set;
mod sparing;
mod syntax;
pub mod value;

pub(crate) use context::Draw;
pub use context::{Answers, Inherited, Lookup, RenderContext, Seed};
pub use execute::Rendered;
pub(crate) use execute::{Fault, Spot};
pub use inline::Inline;
pub use mentions::Mentions;
pub(crate) use package::Setting;
pub use package::{Helpers, Template};
pub(crate) use set::TemplateSet;
pub use sparing::sparingly;
pub use value::{Value, from_json};

/// How the message for a missing key begins.
pub(crate) const NO_SUCH_KEY: &str = "there is no variable, parameter or key ";

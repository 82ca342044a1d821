//! The names of this machine and of the person at it.

/// Who gives the command. It is a note for `get revisions`, and proves nothing.
pub fn user() -> Option<String> {
    let named = std::env::var("USER").ok().filter(|name| !name.is_empty());
    named.or_else(|| whoami::username().ok())
}

pub fn name() -> Option<String> {
    whoami::hostname().ok()
}

//! Refuses a request for what it holds, before anything is read.

use phaseline_plans::params::DOCUMENT;
use phaseline_plans::sealed::looks_sealed;

use crate::base::error::{Refusal, RefusalKind};
use crate::base::request::{RequestOptions, Verb};

const MAX_VALUE_BYTES: usize = 4 << 20;
const MAX_SIGNAL_BYTES: usize = 4 << 10;

pub(super) fn check(verb: &Verb, options: &RequestOptions) -> Result<(), Refusal> {
    if options.values.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>() > MAX_VALUE_BYTES {
        let message = format!("the values of one request may have {} MiB at most", MAX_VALUE_BYTES >> 20);
        return Err(Refusal::new(RefusalKind::Other, message));
    }
    if let Verb::Signal(_, signal) = verb
        && signal.name.len() + signal.payload.to_string().len() > MAX_SIGNAL_BYTES
    {
        let message = format!("a signal or a comment may have {} KiB at most", MAX_SIGNAL_BYTES >> 10);
        return Err(Refusal::new(RefusalKind::Other, message));
    }
    // `get params` shows a placeholder for a value from a Secret. If its output is given back as a file of
    // values, that placeholder must not become the password.
    if let Some((name, _)) = options.values.iter().find(|(_, value)| looks_sealed(value)) {
        let name = if name == DOCUMENT { "a value".into() } else { format!("the value of {name}") };
        let message = format!("{name} is what is shown in place of a Secret's text; leave it out");
        return Err(Refusal::new(RefusalKind::InvalidValues, message));
    }
    Ok(())
}

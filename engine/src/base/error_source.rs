//! The underlying cause of an error that has to be cloned and compared.

use std::error::Error;
use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

/// It takes no part in comparisons, so two errors that say the same are still equal.
#[derive(Clone, Default)]
pub struct ErrorSource(Option<Arc<AssertUnwindSafe<Box<dyn Error + Send + Sync>>>>);

impl ErrorSource {
    pub fn new(error: impl Error + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(AssertUnwindSafe(Box::new(error)))))
    }

    pub fn get(&self) -> Option<&(dyn Error + 'static)> {
        Some(&*self.0.as_ref()?.0)
    }
}

impl PartialEq for ErrorSource {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for ErrorSource {}

/// A source may say more than is fit for a log, so only a caller who asks for it sees it.
impl fmt::Debug for ErrorSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.0.is_some() { "Some(..)" } else { "None" })
    }
}

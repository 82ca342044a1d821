//! Moving the whole state from one store to another.

use phaseline_store::export::Export;

use crate::api::engine::Engine;
use crate::base::error::{Error, Refusal, RefusalKind};

impl Engine {
    /// The whole state at one moment, as JSON Lines that every later release can
    /// [import](Self::import). It holds the values of parameters. Commits wait while it is read.
    pub async fn export(&self) -> Result<String, Error> {
        Ok(self.scheduler.repository.export().await?.to_text())
    }

    /// Adds what an [export](Self::export) holds, and tells how many instances that is. It sets
    /// nothing going. All of it is checked first, and an instance that is here already and differs
    /// is refused; so an import that was interrupted can simply be repeated.
    pub async fn import(&self, export: &str) -> Result<usize, Error> {
        let unusable = |problem| Refusal {
            kind: RefusalKind::Other,
            ..Refusal::invalid("the export cannot be read", vec![problem])
        };
        let export = Export::parse(export).await.map_err(|error| unusable(error.in_file("export")))?;
        let _alone = self.scheduler.locks.packages.write().await;
        match self.scheduler.repository.import(&export).await? {
            None => Ok(export.instances()),
            Some(owner) => Err(Refusal::new(
                RefusalKind::AlreadyInstalled,
                format!("{owner} is here already, and differs"),
            )
            .into()),
        }
    }
}

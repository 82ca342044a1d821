//! The users of a package, in a store that several processes share.
//!
//! A process stores a package, and only then the instance that needs it. In between, a collection by another
//! process would find the package unneeded. So the first process adds its name to the package beforehand, and a
//! collection passes over a package while one of its users lives.

use std::collections::BTreeMap;

use super::Repository;
use crate::format::{decode, encode};
use crate::store::{Commit, StoreError, Table};

/// The table in which a package has the names of its users.
pub(crate) const USERS: Table = Table::Memo;
/// Only the latest are kept. A user matters for the moment between its two commits, and adds itself again.
const MOST_USERS: usize = 64;

impl Repository {
    /// Makes a commit to a package add this process to its users, unless it is one.
    pub(super) async fn join_users(&self, commit: &mut Commit) -> Result<(), StoreError> {
        let Some(sharing) = self.store.sharing() else { return Ok(()) };
        let mut users = self.users(&commit.owner).await?;
        if !users.iter().any(|user| user == sharing.process()) {
            users.insert(0, sharing.process().to_owned());
            users.truncate(MOST_USERS);
            commit.write(USERS, "", encode(users));
        }
        Ok(())
    }

    /// Whether another live process is among the package's users. `gone` remembers which processes have ended.
    pub(super) async fn has_another_user(
        &self,
        digest: &str,
        gone: &mut BTreeMap<String, bool>,
    ) -> Result<bool, StoreError> {
        let Some(sharing) = self.store.sharing() else { return Ok(false) };
        for user in self.users(digest).await?.into_iter().filter(|user| user != sharing.process()) {
            if !gone.contains_key(&user) {
                gone.insert(user.clone(), sharing.is_gone(&user).await);
            }
            if !gone[&user] {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn users(&self, digest: &str) -> Result<Vec<String>, StoreError> {
        let records = self.store.read(digest, &[USERS]).await?;
        records.first().map_or(Ok(Vec::new()), |record| decode(digest, record))
    }
}

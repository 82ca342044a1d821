//! Stored packages: each is written once, under its digest.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, MutexGuard, PoisonError};

use phaseline_plans::compile::compile_stored;
use phaseline_plans::operator::Operator;
use phaseline_plans::package::{self, Package};
use phaseline_plans::spec::Tree;

use super::{Repository, USERS};
use crate::format::{Dialect, Operators, PackageRow, decode, encode, missing_package};
use crate::store::{Commit, StoreError, Table};

/// The packages that no other process may be about to refer to, each with its version.
pub struct Unused(Vec<(String, Option<u64>)>);

/// Whether a commit came before that of another process.
#[derive(PartialEq)]
enum Turn {
    Won,
    Lost,
}

impl Repository {
    /// Stores those of a tree's packages that are not stored yet.
    pub async fn keep(&self, tree: &Tree) -> Result<(), StoreError> {
        for operator in tree.operators() {
            let digest = operator.package.digest();
            let is_known = self.store.sharing().is_none() && self.stored().contains(digest);
            if !is_known {
                while self.keep_package(operator).await? == Turn::Lost {}
                self.stored().insert(digest.to_owned());
                self.packages.hold(operator);
            }
        }
        Ok(())
    }

    async fn keep_package(&self, operator: &Operator) -> Result<Turn, StoreError> {
        let digest = operator.package.digest();
        let mut commit = Commit::new(digest);
        commit.expects = self.version(digest);
        if self.store.owners(Table::Package, digest, 1).await? != [digest] {
            let files = operator.package.files().map(|(path, text)| (path.to_owned(), text.to_owned()));
            let dialect = match operator.package.dialect() {
                package::Dialect::Kudo => Dialect::Kudo,
                package::Dialect::V1 => Dialect::V1,
                package::Dialect::Helm => Dialect::Helm,
            };
            let row =
                PackageRow { dialect, replaced_kinds: operator.replaced_kinds(), files: files.collect() };
            commit.write(Table::Package, "", encode(row));
        }
        self.join_users(&mut commit).await?;
        self.commit_unless_overtaken(commit).await
    }

    /// Begins a collection. Whether an instance needs a package must be found out after this call.
    pub async fn packages_without_users(&self) -> Result<Unused, StoreError> {
        let mut unused = Vec::new();
        let mut gone = BTreeMap::new();
        for digest in self.store.owners(Table::Package, "", usize::MAX).await? {
            let version = self.version(&digest);
            if !self.has_another_user(&digest, &mut gone).await? {
                unused.push((digest, version));
            }
        }
        if let Some(sharing) = self.store.sharing() {
            sharing.catch_up().await?;
            sharing.sweep().await;
        }
        Ok(Unused(unused))
    }

    /// Removes each of those packages that is not `needed` and has got no user since, and returns them.
    pub async fn discard_packages(
        &self,
        Unused(unused): Unused,
        needed: &BTreeSet<String>,
    ) -> Result<Vec<Arc<Operator>>, StoreError> {
        let mut discarded = Vec::new();
        for (digest, version) in unused.into_iter().filter(|(digest, _)| !needed.contains(digest)) {
            let operator = self.operator(&digest).await;
            if self.version(&digest) != version {
                continue;
            }
            let operator = operator?;
            self.stored().remove(&digest);
            self.packages.release(&digest);
            let mut commit = Commit::new(digest);
            commit.expects = version;
            commit.write(Table::Package, "", None);
            commit.write(USERS, "", None);
            if self.commit_unless_overtaken(commit).await? == Turn::Won {
                discarded.push(operator);
            }
        }
        Ok(discarded)
    }

    async fn commit_unless_overtaken(&self, commit: Commit) -> Result<Turn, StoreError> {
        if commit.writes.is_empty() {
            return Ok(Turn::Won);
        }
        match self.commit(commit).await {
            Err(StoreError::Overtaken) => Ok(Turn::Lost),
            outcome => outcome.map(|()| Turn::Won),
        }
    }

    pub(super) async fn operators(&self, digests: Vec<&str>) -> Result<Operators, StoreError> {
        let mut operators = Operators::new();
        for digest in BTreeSet::from_iter(digests) {
            operators.insert(digest.to_owned(), self.operator(digest).await?);
        }
        Ok(operators)
    }

    async fn operator(&self, digest: &str) -> Result<Arc<Operator>, StoreError> {
        if let Some(operator) = self.packages.get(digest) {
            return Ok(operator);
        }
        let records = self.store.read(digest, &[Table::Package]).await?;
        let row: PackageRow = decode(digest, records.first().ok_or_else(|| missing_package(digest))?)?;
        let dialect = match row.dialect {
            Dialect::Kudo => package::Dialect::Kudo,
            Dialect::V1 => package::Dialect::V1,
            Dialect::Helm => package::Dialect::Helm,
        };
        let package = Package::from_stored(row.files, dialect);
        let altered = || StoreError::Damaged(format!("package {digest} has been altered"));
        if package.digest() != digest {
            return Err(altered());
        }
        let operator = Arc::new(compile_stored(&package, &row.replaced_kinds).map_err(|_| altered())?);
        self.packages.hold(&operator);
        Ok(operator)
    }

    fn stored(&self) -> MutexGuard<'_, BTreeSet<String>> {
        self.stored.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

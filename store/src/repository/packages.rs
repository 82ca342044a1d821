//! Stored packages: each is written once, under its digest.

use std::collections::BTreeSet;
use std::sync::{Arc, MutexGuard, PoisonError};

use phaseline_plans::compile::compile_stored;
use phaseline_plans::operator::Operator;
use phaseline_plans::package::{self, Package};
use phaseline_plans::spec::Tree;

use super::Repository;
use crate::format::{Dialect, Operators, PackageRow, decode, encode, missing_package};
use crate::store::{Commit, StoreError, Table};

impl Repository {
    /// Stores those of a tree's packages that are not stored yet.
    pub async fn keep(&self, tree: &Tree) -> Result<(), StoreError> {
        for operator in tree.operators() {
            let digest = operator.package.digest();
            if self.stored().contains(digest) {
                continue;
            }
            if self.store.owners(Table::Package, digest, 1).await? != [digest] {
                let files = operator.package.files().map(|(path, text)| (path.to_owned(), text.to_owned()));
                let mut commit = Commit::new(digest);
                let dialect = match operator.package.dialect() {
                    package::Dialect::Kudo => Dialect::Kudo,
                    package::Dialect::V1 => Dialect::V1,
                    package::Dialect::Helm => Dialect::Helm,
                };
                let row =
                    PackageRow { dialect, replaced_kinds: operator.replaced_kinds(), files: files.collect() };
                commit.write(Table::Package, "", encode(row));
                self.commit(commit).await?;
            }
            self.stored().insert(digest.to_owned());
            self.packages.hold(operator);
        }
        Ok(())
    }

    /// Removes every package that is not `needed`, and returns them.
    pub async fn discard_packages(
        &self,
        needed: &BTreeSet<String>,
    ) -> Result<Vec<Arc<Operator>>, StoreError> {
        let mut discarded = Vec::new();
        for digest in self.store.owners(Table::Package, "", usize::MAX).await? {
            if !needed.contains(&digest) {
                discarded.push(self.operator(&digest).await?);
                self.stored().remove(&digest);
                self.packages.release(&digest);
                let mut commit = Commit::new(digest);
                commit.write(Table::Package, "", None);
                self.commit(commit).await?;
            }
        }
        Ok(discarded)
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

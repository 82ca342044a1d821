//! Loads and saves instances and packages, as records of the current format in any [`Store`].

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use phaseline_plans::compile::{AnyKind, compile};
use phaseline_plans::instance::{Changes, Entry, Instance, Life};
use phaseline_plans::names::InstanceId;
use phaseline_plans::operator::Operator;
use phaseline_plans::package::Package;
use phaseline_plans::run::Part;
use phaseline_plans::spec::Tree;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::export::Export;
use crate::format::{
    HeadRow, HistoryRow, ObjectRow, Operators, PackageRow, PipeRow, RunRow, StepRow, TaskRow, missing_package,
};
use crate::store::{Commit, Record, Store, StoreError, Table};

const LIVE: [Table; 6] = [Table::Instance, Table::Run, Table::Step, Table::Task, Table::Object, Table::Pipe];
/// Compiled packages that no loaded instance uses are let go once there are this many.
const CACHED_PACKAGES: usize = 256;

pub struct Repository {
    store: Arc<dyn Store>,
    /// Holds only packages that are known to be stored.
    compiled: Mutex<Operators>,
    /// Shared by commits, so that an export can hold them off.
    gate: tokio::sync::RwLock<()>,
}

impl Repository {
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self { store, compiled: Mutex::default(), gate: Default::default() }
    }

    async fn commit(&self, commit: Commit) -> Result<(), StoreError> {
        let _open = self.gate.read().await;
        self.store.commit(commit).await
    }

    pub async fn export(&self) -> Result<Export, StoreError> {
        let _closed = self.gate.write().await;
        Export::read(&*self.store).await
    }

    /// Gives the owner that stands in the way, if one does.
    pub async fn import(&self, export: &Export) -> Result<Option<String>, StoreError> {
        let _closed = self.gate.write().await;
        export.write(&*self.store).await
    }

    pub async fn load(&self, id: &InstanceId) -> Result<Option<Instance>, StoreError> {
        let owner = id.to_string();
        let records = self.store.read(&owner, &LIVE).await?;
        let Some(head) = records.iter().find(|record| record.table == Table::Instance) else {
            return Ok(None);
        };
        HeadRow::check_format(&head.value)?;
        let head: HeadRow = decode(&owner, head)?;
        let mut runs = rows::<RunRow>(&owner, &records, Table::Run)?.into_values().collect::<Vec<_>>();

        let mut operators = Operators::new();
        for digest in
            head.digests().into_iter().chain(runs.iter().flat_map(RunRow::digests)).collect::<BTreeSet<_>>()
        {
            operators.insert(digest.to_owned(), self.operator(digest).await?);
        }
        let head = head.decode(id, &operators)?;
        let mut steps = rows::<StepRow>(&owner, &records, Table::Step)?;
        let mut tasks = rows::<TaskRow>(&owner, &records, Table::Task)?;
        let shelf = runs.drain(..).map(|row| {
            let run = row.id();
            row.decode(
                &operators,
                head.seed(),
                |ix| steps.remove(&*part(run, ix.number())),
                |ix| tasks.remove(&*part(run, ix.number())),
            )
        });
        let shelf = shelf.collect::<Result<_, _>>()?;
        let inventory = rows(&owner, &records, Table::Object)?.into_values().map(ObjectRow::decode).collect();
        let pipes = rows::<PipeRow>(&owner, &records, Table::Pipe)?.into_iter();
        let pipes = pipes.map(|(task, row)| (task.to_owned(), row.decode())).collect();
        Ok(Some(Instance { head: Arc::new(head), shelf, inventory, pipes }))
    }

    /// Writes what has changed, in one commit.
    pub async fn save(&self, instance: &Instance, changes: &Changes) -> Result<(), StoreError> {
        let mut commit = Commit::new(instance.head.id.to_string());
        if instance.head.life == Life::Gone {
            let all = [&LIVE[..], &[Table::Active, Table::Related, Table::History]].concat();
            let records = self.store.read(&commit.owner, &all).await?;
            records.into_iter().for_each(|record| commit.write(record.table, record.item, None));
            return self.commit(commit).await;
        }
        if changes.head {
            commit.write(Table::Instance, "", encode(HeadRow::of(&instance.head)));
            commit.write(Table::Active, "", instance.has_work().then(Vec::new));
            commit.write(
                Table::Related,
                "",
                instance.head.destination().operator().listing.has_relations().then(Vec::new),
            );
        }
        write_runs(&mut commit, instance, changes);
        for key in &changes.objects {
            let row = instance.inventory.get(key).map(ObjectRow::of);
            commit.write(
                Table::Object,
                format!("{}/{}/{}", key.group, key.kind, key.name),
                row.and_then(encode),
            );
        }
        for task in &changes.pipes {
            commit.write(Table::Pipe, task, instance.pipes.get(task).map(PipeRow::of).and_then(encode));
        }
        if commit.writes.is_empty() { Ok(()) } else { self.commit(commit).await }
    }

    /// The runs that have left the shelf, oldest first.
    pub async fn archive(&self, id: &InstanceId) -> Result<Vec<HistoryRow>, StoreError> {
        let owner = id.to_string();
        let records = self.store.read(&owner, &[Table::History]).await?;
        Ok(rows(&owner, &records, Table::History)?.into_values().collect())
    }

    /// The instances that have a record in `table`: of one namespace, or of all.
    pub async fn instances(
        &self,
        table: Table,
        namespace: Option<&str>,
    ) -> Result<Vec<InstanceId>, StoreError> {
        const PAGE: usize = 1024;
        let mut ids = Vec::new();
        loop {
            let page = self.page(table, namespace, ids.last(), PAGE).await?;
            let is_last = page.len() < PAGE;
            ids.extend(page);
            if is_last {
                return Ok(ids);
            }
        }
    }

    /// Up to `limit` of those, in the store's order.
    pub async fn page(
        &self,
        table: Table,
        namespace: Option<&str>,
        after: Option<&InstanceId>,
        limit: usize,
    ) -> Result<Vec<InstanceId>, StoreError> {
        let prefix = namespace.map_or(String::new(), |namespace| format!("{namespace}/"));
        // No name holds a character that sorts before the space.
        let from = after.map(|last| format!("{last} ")).unwrap_or_default().max(prefix.clone());
        let owners = self.store.owners(table, &from, limit).await?;
        let wanted = owners
            .iter()
            .filter(|owner| owner.starts_with(&prefix))
            .filter_map(|owner| owner.split_once('/'));
        Ok(wanted.map(|(namespace, name)| InstanceId::new(namespace, name)).collect())
    }

    /// Stores those of a tree's packages that are not stored yet.
    pub async fn keep(&self, tree: &Tree) -> Result<(), StoreError> {
        for operator in tree.operators() {
            let digest = operator.package.digest();
            if self.compiled().contains_key(digest) {
                continue;
            }
            if self.store.owners(Table::Package, digest, 1).await? != [digest] {
                let files =
                    operator.package.files().map(|(path, text)| (path.to_owned(), text.to_owned())).collect();
                let mut commit = Commit::new(digest);
                commit.write(Table::Package, "", encode(PackageRow { files }));
                self.commit(commit).await?;
            }
            self.remember(operator);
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
                self.compiled().remove(&digest);
                let mut commit = Commit::new(digest);
                commit.write(Table::Package, "", None);
                self.commit(commit).await?;
            }
        }
        Ok(discarded)
    }

    async fn operator(&self, digest: &str) -> Result<Arc<Operator>, StoreError> {
        if let Some(operator) = self.compiled().get(digest) {
            return Ok(operator.clone());
        }
        let records = self.store.read(digest, &[Table::Package]).await?;
        let row: PackageRow = decode(digest, records.first().ok_or_else(|| missing_package(digest))?)?;
        let package = Some(Package::from_stored(row.files)).filter(|package| package.digest() == digest);
        let operator = package.and_then(|package| compile(&package, &AnyKind).ok());
        let operator = Arc::new(
            operator.ok_or_else(|| StoreError::Damaged(format!("package {digest} has been altered")))?,
        );
        self.remember(&operator);
        Ok(operator)
    }

    fn remember(&self, operator: &Arc<Operator>) {
        let mut compiled = self.compiled();
        if compiled.len() >= CACHED_PACKAGES {
            compiled.retain(|_, operator| Arc::strong_count(operator) > 1);
        }
        compiled.insert(operator.package.digest().to_owned(), operator.clone());
    }

    fn compiled(&self) -> MutexGuard<'_, Operators> {
        self.compiled.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A run's record is named by its place on the shelf, which changes only along with the head.
fn write_runs(commit: &mut Commit, instance: &Instance, changes: &Changes) {
    for entry @ Entry { run, .. } in &changes.retired {
        run.plan.steps().for_each(|ix| commit.write(Table::Step, part(run.id(), ix.number()), None));
        run.plan.slots().for_each(|ix| commit.write(Table::Task, part(run.id(), ix.number()), None));
        if entry.is_history() {
            commit.write(Table::History, number(run.id()), encode(HistoryRow::of(&instance.head.id, entry)));
        }
    }
    changes.forgotten.iter().for_each(|&run| commit.write(Table::History, number(run), None));
    let vacated = instance.shelf.len()..instance.shelf.len() + changes.retired.len();
    vacated.for_each(|place| commit.write(Table::Run, place.to_string(), None));

    for (place, entry @ Entry { run, .. }) in instance.shelf.iter().enumerate() {
        if changes.head || changes.parts.contains(&(run.id(), Part::Plan)) {
            commit.write(Table::Run, place.to_string(), encode(RunRow::of(entry)));
        }
        for (_, changed) in changes.parts.iter().filter(|(id, _)| *id == run.id()) {
            match *changed {
                Part::Plan | Part::Phase(_) => {}
                Part::Step(ix) => commit.write(
                    Table::Step,
                    part(run.id(), ix.number()),
                    StepRow::of(run.step(ix)).and_then(encode),
                ),
                Part::Task(ix) => {
                    commit.write(
                        Table::Task,
                        part(run.id(), ix.number()),
                        TaskRow::of(run.task_state(ix)).and_then(encode),
                    );
                }
            }
        }
    }
}

/// Padded, so that the order of items is that of the numbers.
fn number(run: u64) -> String {
    format!("{run:012}")
}

fn part(run: u64, index: usize) -> String {
    format!("{run}/{index}")
}

fn encode(row: impl Serialize) -> Option<Vec<u8>> {
    Some(serde_json::to_vec(&row).expect("rows are plain data with string keys"))
}

/// serde's message could quote a parameter's value, so only its position is passed on.
fn decode<T: DeserializeOwned>(owner: &str, record: &Record) -> Result<T, StoreError> {
    serde_json::from_slice(&record.value).map_err(|error| {
        let (table, item, at) = (record.table.name(), &record.item, error.column());
        StoreError::Damaged(format!("the {table} record {item:?} of {owner} cannot be read at byte {at}"))
    })
}

fn rows<'a, T: DeserializeOwned>(
    owner: &str,
    records: &'a [Record],
    table: Table,
) -> Result<BTreeMap<&'a str, T>, StoreError> {
    let of_table = records.iter().filter(|record| record.table == table);
    of_table.map(|record| Ok((record.item.as_str(), decode(owner, record)?))).collect()
}

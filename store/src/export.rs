//! The export file: a heading, and then a line of JSON for each owner, with its records as they are stored.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use phaseline_plans::names::{InstanceId, check_label};
use phaseline_plans::problem::LineError;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::format::VERSION;
use crate::memory::MemoryStore;
use crate::repository::Repository;
use crate::store::{Commit, Record, Store, StoreError, Table};

const KIND: &str = "PhaselineExport";

#[derive(Serialize, Deserialize)]
struct Heading {
    kind: String,
    format: u32,
    /// How many lines follow, so that a file that was cut short shows.
    #[serde(default)]
    owners: usize,
}

#[derive(Serialize, Deserialize)]
struct Line {
    owner: String,
    records: Vec<Row>,
}

#[derive(Serialize, Deserialize)]
struct Row {
    table: String,
    item: String,
    /// Null for a mark, which holds nothing.
    value: Option<Box<RawValue>>,
}

/// Each owner's records, in the order in which a store gives them.
pub struct Export(BTreeMap<String, Vec<Record>>);

fn has(records: &[Record], table: Table) -> bool {
    records.iter().any(|record| record.table == table)
}

impl Repository {
    /// The whole state at one moment.
    pub async fn export(&self) -> Result<Export, StoreError> {
        let (store, _no_commits) = self.exclusive().await;
        Export::read(store).await
    }

    /// Writes an export into the store. If an owner is there already with other records, it writes nothing
    /// and gives that owner.
    pub async fn import(&self, export: &Export) -> Result<Option<String>, StoreError> {
        let (store, _no_commits) = self.exclusive().await;
        export.write(store).await
    }
}

impl Export {
    async fn read(store: &dyn Store) -> Result<Self, StoreError> {
        let mut all = BTreeMap::new();
        for table in [Table::Package, Table::Instance, Table::Simulated] {
            for owner in store.owners(table, "", usize::MAX).await? {
                let mut records = store.read(&owner, Table::ALL).await?;
                if table == Table::Package {
                    records.retain(|record| record.table != crate::repository::USERS);
                }
                if let Some(record) = records.iter().find(|it| {
                    !it.value.is_empty() && serde_json::from_slice::<&RawValue>(&it.value).is_err()
                }) {
                    return Err(StoreError::Damaged(format!(
                        "a {} record of {owner} is not JSON",
                        record.table.name()
                    )));
                }
                all.insert(owner, records);
            }
        }
        Ok(Self(all))
    }

    pub fn instances(&self) -> usize {
        self.0.values().filter(|records| has(records, Table::Instance)).count()
    }

    pub fn to_text(&self) -> String {
        let row = |record: &Record| Row {
            table: record.table.name().into(),
            item: record.item.clone(),
            value: serde_json::from_slice(&record.value).ok(),
        };
        let heading =
            serde_json::to_string(&Heading { kind: KIND.into(), format: VERSION, owners: self.0.len() });
        let lines = self.0.iter().map(|(owner, records)| {
            serde_json::to_string(&Line { owner: owner.clone(), records: records.iter().map(row).collect() })
        });
        [heading]
            .into_iter()
            .chain(lines)
            .map(|line| line.expect("lines are plain data with string keys") + "\n")
            .collect()
    }

    /// Reads an export, and checks that each of its instances loads. No error quotes the file.
    pub async fn parse(text: &str) -> Result<Self, LineError> {
        let mut lines =
            text.trim_start_matches('\u{feff}').lines().zip(1..).filter(|(line, _)| !line.trim().is_empty());
        let heading = lines
            .next()
            .and_then(|(line, _)| serde_json::from_str::<Heading>(line).ok())
            .filter(|it| it.kind == KIND);
        let heading = heading.ok_or_else(|| LineError::new(1, "this is not the heading of an export"))?;
        if !(1..=VERSION).contains(&heading.format) {
            return Err(LineError::new(1, StoreError::NewerFormat(heading.format).to_string()));
        }
        let copy = MemoryStore::new();
        let mut numbers = BTreeMap::new();
        for (line, number) in lines {
            let (owner, records) =
                parse_line(line).ok_or_else(|| LineError::new(number, "this line is damaged"))?;
            _ = copy.commit(Commit::of(&owner, records)).await;
            numbers.insert(owner, number);
        }
        if numbers.len() != heading.owners {
            return Err(LineError::new(
                1,
                format!("the heading counts {} owners, and the file has {}", heading.owners, numbers.len()),
            ));
        }
        let repository = Repository::new(Arc::new(copy.clone()), Arc::default());
        for (owner, number) in &numbers {
            let Some((namespace, name)) = owner.split_once('/') else { continue };
            let id = InstanceId::new(namespace, name);
            let loaded = async {
                repository.load(&id).await?;
                repository.history(&id).await?;
                repository.earlier_revisions(&id).await
            };
            let loaded = loaded.await;
            loaded.map_err(|error| LineError::new(*number, error.to_string()))?;
        }
        Self::read(&copy).await.map_err(|error| LineError::new(1, error.to_string()))
    }

    /// See [`Repository::import`].
    async fn write(&self, store: &dyn Store) -> Result<Option<String>, StoreError> {
        const AT_ONCE: usize = 64;
        let mut missing = BTreeMap::new();
        for (owner, records) in &self.0 {
            let version = store.sharing().map(|sharing| sharing.version(owner));
            match store.read(owner, Table::ALL).await? {
                there if there.is_empty() => _ = missing.insert(owner.clone(), version),
                there if there == *records || has(records, Table::Package) => {}
                _ => return Ok(Some(owner.clone())),
            }
        }
        // The packages go first, so that no instance is ever stored without them.
        for packages in [true, false] {
            let owners: Vec<_> = missing
                .keys()
                .filter(|owner| has(&self.0[*owner], Table::Package) == packages)
                .cloned()
                .collect();
            let commits = stream::iter(owners).map(|owner| {
                let mut commit = Commit::of(&owner, self.0[&owner].clone());
                commit.expects = missing[&owner];
                store.commit(commit)
            });
            commits.buffer_unordered(AT_ONCE).try_collect::<()>().await?;
        }
        Ok(None)
    }
}

fn parse_line(line: &str) -> Option<(String, Vec<Record>)> {
    let Line { owner, records } = serde_json::from_str(line).ok()?;
    let is_a_name = owner.split_once('/').map_or(!owner.contains('\0'), |(namespace, name)| {
        check_label(namespace).and(check_label(name)).is_ok()
    });
    let record = |Row { table, item, value }| {
        Some(Record::new(Table::named(&table)?, item, value.map(|it| it.get().into()).unwrap_or_default()))
    };
    let records: Vec<_> = records.into_iter().map(record).collect::<Option<_>>()?;
    (is_a_name && owner.contains('/') == has(&records, Table::Instance)).then_some((owner, records))
}

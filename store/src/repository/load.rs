//! Reads an instance, its history and its earlier revisions, in the current format or an earlier one.

use std::collections::BTreeMap;
use std::sync::Arc;

use phaseline_plans::instance::{Delta, Head, Instance, RevisionSpec, RunRecord};
use phaseline_plans::names::InstanceId;
use phaseline_plans::spec::Spec;

use super::{LIVE, Repository};
use crate::format::{
    FootprintRow, HeadRow, HistoryRow, InputsRow, ObjectRow, OutputRow, PipeRow, RevisionRow, RunParts,
    RunRow, decode, encode, head_row, numbered, rows, v1,
};
use crate::store::{Commit, Record, StoreError, Table};

impl Repository {
    /// An instance of an earlier format is migrated in memory alone, so this never writes.
    pub async fn load(&self, id: &InstanceId) -> Result<Option<Instance>, StoreError> {
        Ok(self.read(id).await?.map(|(instance, _)| instance))
    }

    /// Loads an instance for a caller who will save it, with its [version](Self::version). An earlier format is
    /// replaced first, in one commit, so a kill leaves the instance whole in one format or the other.
    pub async fn load_to_change(
        &self,
        id: &InstanceId,
    ) -> Result<(Option<Instance>, Option<u64>), StoreError> {
        let owner = id.to_string();
        loop {
            let version = self.version(&owner);
            let loaded = self.load_and_migrate(id, version).await;
            // Loading takes several reads, and another process may have committed between them.
            if self.version(&owner) == version {
                return Ok((loaded?, version));
            }
        }
    }

    async fn load_and_migrate(
        &self,
        id: &InstanceId,
        version: Option<u64>,
    ) -> Result<Option<Instance>, StoreError> {
        let Some((instance, migration)) = self.read(id).await? else { return Ok(None) };
        if let Some(mut migration) = migration {
            migration.write(Table::Instance, "", encode(HeadRow::of(&instance.head)));
            migration.write(Table::Active, "", instance.has_work().then(Vec::new));
            migration.expects = version;
            self.commit(migration).await?;
        }
        Ok(Some(instance))
    }

    /// Gives the instance, and the commit that migrates it if it needs one.
    async fn read(&self, id: &InstanceId) -> Result<Option<(Instance, Option<Commit>)>, StoreError> {
        let owner = id.to_string();
        let records = self.store.read(&owner, &LIVE).await?;
        let Some(head) = records.iter().find(|record| record.table == Table::Instance) else {
            return Ok(None);
        };
        // Nearly every head has the current format, and is then parsed only once.
        let row = decode::<HeadRow>(&owner, head);
        if row.as_ref().is_ok_and(HeadRow::is_current) || HeadRow::format_of(&head.value)? != Some(1) {
            return Ok(Some((self.decode(id, row?, &records).await?, None)));
        }
        let old = v1::Stored::read(id, &records)?;
        let operators = self.operators(old.digests()).await?;
        let migration = old.migrate(&operators)?;
        let records = rewritten(records, &migration);
        let mut instance = self.decode(id, head_row(&owner, &records)?, &records).await?;
        instance.reconsider(&mut Delta::default());
        Ok(Some((instance, Some(migration))))
    }

    async fn decode(
        &self,
        id: &InstanceId,
        head: HeadRow,
        records: &[Record],
    ) -> Result<Instance, StoreError> {
        let owner = id.to_string();
        let mut runs: Vec<_> = rows::<RunRow>(&owner, records, Table::Run)?.into_iter().collect();
        runs.sort_by_key(|(place, _)| place.parse::<usize>().ok());
        let footprints = rows::<FootprintRow>(&owner, records, Table::Footprint)?;

        let mut digests = head.digests();
        digests.extend(runs.iter().flat_map(|(_, run)| run.digests()));
        digests.extend(footprints.values().flat_map(FootprintRow::digests));
        let operators = self.operators(digests).await?;
        let head = head.decode(id, &operators)?;
        let mut parts = RunParts {
            steps: rows(&owner, records, Table::Step)?,
            tasks: rows(&owner, records, Table::Task)?,
            loops: rows(&owner, records, Table::Loop)?,
            folds: rows(&owner, records, Table::Fold)?,
            memos: rows(&owner, records, Table::Memo)?.into_values().collect(),
            outputs: rows(&owner, records, Table::Output)?.into_values().collect(),
        };
        let recent_runs =
            runs.into_iter().map(|(_, row)| row.decode(&operators, head.jitter_seed(), &mut parts));
        let mut recent_runs: Vec<RunRecord> = recent_runs.collect::<Result<_, _>>()?;
        let inputs: BTreeMap<_, _> =
            rows(&owner, records, Table::Inputs)?.into_values().map(InputsRow::decode).collect();
        for record in &mut recent_runs {
            record.release = inputs.get(&record.run.id()).and_then(|inputs| inputs.release.clone());
        }
        let footprints =
            footprints.into_values().map(|row| row.decode(&operators).map(|it| (it.key(), Arc::new(it))));
        let outputs = parts.outputs.into_iter().filter(|row| row.run.is_none());
        Ok(Instance {
            last_converged: self.last_converged(&head, records).await?,
            head: Arc::new(head),
            recent_runs,
            outputs: Arc::new(outputs.map(OutputRow::decode).collect()),
            footprints: Arc::new(footprints.collect::<Result<_, _>>()?),
            inventory: rows(&owner, records, Table::Object)?.into_values().map(ObjectRow::decode).collect(),
            inputs: Arc::new(inputs),
            pipes: rows(&owner, records, Table::Pipe)?.into_values().map(PipeRow::decode).collect(),
        })
    }

    /// The last converged revision, unless that is the desired one. During a migration, its record is among
    /// `records` and not yet in the store.
    async fn last_converged(
        &self,
        head: &Head,
        records: &[Record],
    ) -> Result<Option<RevisionSpec>, StoreError> {
        let Some(number) = head.converged_revision.filter(|number| *number != head.revision.number) else {
            return Ok(None);
        };
        let owner = head.id.to_string();
        let stored = self.store.read(&owner, &[Table::Revision]).await?;
        let is_it = |record: &&Record| record.table == Table::Revision && record.item == numbered(number);
        let Some(record) = records.iter().chain(&stored).find(is_it) else { return Ok(None) };
        Ok(Some(RevisionSpec { number, spec: self.spec_of(decode(&owner, record)?).await? }))
    }

    /// The runs that have left the recent ones, oldest first.
    pub async fn history(&self, id: &InstanceId) -> Result<Vec<HistoryRow>, StoreError> {
        let owner = id.to_string();
        let records = self.store.read(&owner, &[Table::History]).await?;
        Ok(rows(&owner, &records, Table::History)?.into_values().collect())
    }

    /// The revisions before the desired one, oldest first. An instance of format 1 gets its own by migration.
    pub async fn earlier_revisions(&self, id: &InstanceId) -> Result<Vec<RevisionRow>, StoreError> {
        let owner = id.to_string();
        let migration = self.read(id).await?.and_then(|(_, migration)| migration);
        let records = match migration {
            Some(migration) => rewritten(Vec::new(), &migration),
            None => self.store.read(&owner, &[Table::Revision]).await?,
        };
        Ok(rows(&owner, &records, Table::Revision)?.into_values().collect())
    }

    /// The packages and values of a revision, compiled.
    pub async fn spec_of(&self, revision: RevisionRow) -> Result<Arc<Spec>, StoreError> {
        let operators = self.operators(revision.digests()).await?;
        Ok(revision.decode(&operators)?.spec)
    }
}

/// The records as they would be after a commit.
fn rewritten(records: Vec<Record>, commit: &Commit) -> Vec<Record> {
    let mut all: BTreeMap<_, _> =
        records.into_iter().map(|record| ((record.table, record.item), record.value)).collect();
    for write in commit.writes.iter().cloned() {
        match write.value {
            Some(value) => all.insert((write.table, write.item), value),
            None => all.remove(&(write.table, write.item)),
        };
    }
    all.into_iter().map(|((table, item), value)| Record::new(table, item, value)).collect()
}

//! What every store must do, and what only sled's must.

use phaseline_store::{Commit, MemoryStore, Record, SledStore, Store, StoreError, Table};

fn commit(owner: &str, writes: &[(Table, &str, Option<&str>)]) -> Commit {
    let mut commit = Commit::new(owner);
    writes.iter().for_each(|&(table, item, value)| commit.write(table, item, value.map(Into::into)));
    commit
}

async fn contract(store: &dyn Store) {
    let writes = [
        (Table::Task, "2", Some("x")),
        (Table::Task, "1", Some("y")),
        (Table::Run, "", Some("z")),
        (Table::Task, "2", Some("w")),
    ];
    for owner in ["n/a", "n/a-b", "m/z"] {
        store.commit(commit(owner, &writes)).await.unwrap();
    }
    let record = |table, item, value: &str| Record::new(table, item, value.into());
    assert_eq!(
        store.read("n/a", &[Table::Task, Table::Step, Table::Run]).await.unwrap(),
        [record(Table::Task, "1", "y"), record(Table::Task, "2", "w"), record(Table::Run, "", "z")]
    );
    assert_eq!(store.owners(Table::Task, "", 10).await.unwrap(), ["m/z", "n/a", "n/a-b"]);
    assert_eq!(store.owners(Table::Task, "n/", 1).await.unwrap(), ["n/a"]);

    store.commit(commit("n/a", &[(Table::Run, "", None), (Table::Run, "never there", None)])).await.unwrap();
    assert_eq!(store.owners(Table::Run, "", 10).await.unwrap(), ["m/z", "n/a-b"]);
    assert_eq!(store.read("n/a", &[Table::Run]).await.unwrap(), []);
}

#[tokio::test]
async fn memory_keeps_the_contract() {
    contract(&MemoryStore::new()).await;
}

#[tokio::test]
async fn sled_keeps_the_contract() {
    let folder = tempfile::tempdir().unwrap();
    contract(&SledStore::open(folder.path()).unwrap()).await;
}

#[tokio::test]
async fn concurrent_and_large_commits_are_all_there_after_reopening() {
    let folder = tempfile::tempdir().unwrap();
    let store = SledStore::open(folder.path()).unwrap();
    let large = "x".repeat(1 << 20);
    let commits = (0..200).map(|n| {
        store.commit(commit(&n.to_string(), &[(Table::Run, "", Some(if n == 7 { &large } else { "v" }))]))
    });
    futures::future::try_join_all(commits).await.unwrap();
    drop(store);

    let store = SledStore::open(folder.path()).unwrap();
    assert_eq!(store.owners(Table::Run, "", usize::MAX).await.unwrap().len(), 200);
    assert_eq!(store.read("7", &[Table::Run]).await.unwrap()[0].value.len(), large.len());
}

#[test]
fn a_newer_or_emptied_store_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("format"), "2\n").unwrap();
    assert_eq!(SledStore::open(folder.path()).err(), Some(StoreError::NewerFormat(2)));
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 1, "it must be left untouched");

    std::fs::write(folder.path().join("format"), "1\n").unwrap();
    assert!(matches!(SledStore::open(folder.path()), Err(StoreError::Damaged(_))));
}

//! What every store must do, and what only sled's must.

mod common;

use common::{commit, contract};
use phaseline_store::{Commit, MemoryStore, Record, SledStore, Store, StoreError, Table};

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
    std::fs::write(folder.path().join("format"), "3\n").unwrap();
    assert_eq!(SledStore::open(folder.path()).err(), Some(StoreError::NewerFormat(3)));
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 1, "it must be left untouched");

    std::fs::write(folder.path().join("format"), "1\n").unwrap();
    assert!(matches!(SledStore::open(folder.path()), Err(StoreError::Damaged(_))));
}

//! Whatever happens to sled's files, the store gives all that was committed, or an error.

use std::fs;
use std::path::Path;

use phaseline_store::{Commit, SledStore, Store, StoreError, Table};

const OWNERS: usize = 150;

/// Some are large enough for files of their own, and together they fill several of sled's segments.
fn value(owner: usize) -> Vec<u8> {
    vec![b'a' + (owner % 26) as u8; if owner % 50 == 7 { 200_000 } else { 3000 }]
}

async fn fill(folder: &Path) {
    for owners in [0..OWNERS / 2, OWNERS / 2..OWNERS] {
        let store = SledStore::open(folder).unwrap();
        for owner in owners {
            let mut commit = Commit::new(owner.to_string());
            commit.write(Table::Run, "", Some(value(owner)));
            store.commit(commit).await.unwrap();
        }
    }
}

async fn is_whole(folder: &Path) -> Result<bool, StoreError> {
    let store = SledStore::open(folder)?;
    let mut is_whole = store.owners(Table::Run, "", usize::MAX).await?.len() == OWNERS;
    for owner in 0..OWNERS {
        is_whole &= store.read(&owner.to_string(), &[Table::Run]).await?.pop().map(|it| it.value)
            == Some(value(owner));
    }
    Ok(is_whole)
}

#[tokio::test]
async fn damage_is_reported_and_never_taken_for_less_state() {
    let original = tempfile::tempdir().unwrap();
    let mut reported = 0;
    fill(original.path()).await;
    let files = walkdir::WalkDir::new(&original).sort_by_file_name().into_iter().flatten();
    let files: Vec<_> = files
        .filter(|it| it.path().is_file())
        .map(|it| it.path().strip_prefix(&original).unwrap().to_owned())
        .collect();
    for seed in 0..std::env::var("ROUNDS").map_or(60, |rounds| rounds.parse().unwrap()) {
        let mut dice = fastrand::Rng::with_seed(seed);
        let copy = tempfile::tempdir().unwrap();
        fs::create_dir(copy.path().join("blobs")).unwrap();
        for file in files.iter() {
            _ = fs::copy(original.path().join(file), copy.path().join(file)).unwrap();
        }
        let victim =
            copy.path().join(if dice.bool() { Path::new("db") } else { &files[dice.usize(..files.len())] });
        let mut bytes = fs::read(&victim).unwrap();
        let size = bytes.len();
        let harm = dice.u8(..6);
        let at = dice.usize(..size);
        match harm {
            0 => bytes.truncate(at),
            1 => bytes.clear(),
            2 => bytes[at & !4095..size.min((at | 4095) + 1)].fill(0),
            3 => dice.fill(&mut bytes[at..size.min(at + 100)]),
            _ => bytes[at] ^= 1 << dice.u8(..8),
        }
        if harm == 5 { fs::remove_file(&victim) } else { fs::write(&victim, bytes) }.unwrap();
        // A first look must not leave something that a second takes for whole.
        let looks = [is_whole(copy.path()).await, is_whole(copy.path()).await];
        assert!(!looks.contains(&Ok(false)), "seed {seed}: harm {harm} at {at} of {victim:?}: {looks:?}");
        reported += usize::from(looks[0].is_err());
    }
    assert!(reported > 20, "only {reported} were reported, so the damage misses the data");
}

#[tokio::test]
async fn a_record_that_falls_back_to_an_older_value_is_noticed() {
    let folder = tempfile::tempdir().unwrap();
    fill(folder.path()).await;
    let db = loop {
        if let Ok(db) = sled::open(&folder) {
            break db;
        }
    };
    db.open_tree("run").unwrap().insert("1\0", "older").unwrap().unwrap();
    db.flush().unwrap();
    drop(db);
    assert!(matches!(is_whole(folder.path()).await, Err(StoreError::Damaged(_))));
}

#[tokio::test]
async fn a_kill_while_sled_opens_is_no_damage() {
    let folder = tempfile::tempdir().unwrap();
    fill(folder.path()).await;
    fs::write(folder.path().join("snap.00000000FFFFFFFF.generating"), "half").unwrap();
    assert_eq!(is_whole(folder.path()).await, Ok(true));
}

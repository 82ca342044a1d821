//! What every store must do. The cluster store's tests include this file too.

use super::{Commit, Record, Store, Table};

pub fn commit(owner: &str, writes: &[(Table, &str, Option<&str>)]) -> Commit {
    let mut commit = Commit::new(owner);
    for &(table, item, value) in writes.iter() {
        commit.write(table, item, value.map(Into::into));
    }
    commit
}

pub async fn contract(store: &dyn Store) {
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

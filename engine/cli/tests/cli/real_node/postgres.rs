//! `examples/postgres` with real PostgreSQL 16 and 17. A client writes rows, and the program is killed at random.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::images::TWO_POSTGRES;
use super::tenant::Tenant;
use crate::subject::says;
use crate::user::eventually;

/// Prints the id of each row whose commit the server has acknowledged.
const WRITER: &str = r#"
trap exit TERM
id=0
while sleep 0.2; do
  if [ -e /tmp/pause ]; then touch /tmp/paused; continue; fi
  id=$((id + 1))
  psql -qc "insert into rows values ($id)" 2>/dev/null && echo $id
done"#;

struct Database {
    user: Tenant,
    dice: fastrand::Rng,
    /// How often the program has been killed while it had a plan to run.
    kills: usize,
}

impl Database {
    fn install(seed: u64) -> Self {
        let mut database = Self { user: Tenant::new(), dice: fastrand::Rng::with_seed(seed), kills: 0 };
        let images = json!({"IMAGE": *TWO_POSTGRES, "UPGRADE_IMAGE": *TWO_POSTGRES});
        database.user.write("images.yaml", images.to_string());
        let status = database.despite_kills("install examples/postgres --instance pg -P images.yaml");
        assert_eq!(status["state"], "CONVERGED", "{status:#}");
        database.sql("primary", "set role app; create table rows (id integer primary key)");
        database.start_writer();
        database
    }

    fn start_writer(&self) {
        let password = json!({"secretKeyRef": {"name": "pg-password", "key": "app"}});
        let env = json!([
            {"name": "PATH", "value": "/usr/lib/postgresql/17/bin:/bin"},
            {"name": "PGHOST", "value": "pg-primary"},
            {"name": "PGUSER", "value": "app"},
            {"name": "PGCONNECT_TIMEOUT", "value": "2"},
            {"name": "PGPASSWORD", "valueFrom": password},
        ]);
        let container =
            json!({"name": "writer", "image": *TWO_POSTGRES, "command": ["sh", "-c", WRITER], "env": env});
        let spec = json!({"restartPolicy": "Never", "containers": [container]});
        self.user.apply(
            &json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "writer"}, "spec": spec})
                .to_string(),
        );
        eventually(|| self.user.kubectl("get pod writer -o jsonpath={.status.phase}"), "Running");
        self.comes_to_take_writes();
    }

    /// Records a request. Then it resumes and kills the program until the work has ended, or waits for a person.
    fn despite_kills(&mut self, line: &str) -> Value {
        self.user.ok(&format!("{line} --no-wait"));
        let start = Instant::now();
        loop {
            let resumed = self.user.start("resume");
            std::thread::sleep(Duration::from_millis(self.dice.u64(20..1500)));
            let ran = resumed.killed();
            let status = self.user.json("plan status pg");
            if ran.status != -1 || status["approvals"] != json!([]) {
                return status;
            }
            self.kills += 1;
            assert!(start.elapsed().as_secs() < 300, "{line} does not end: {status:#}");
        }
    }

    #[track_caller]
    fn completes(&mut self, line: &str) {
        let status = self.despite_kills(line);
        assert_eq!([&status["state"], &status["run"]["status"]], ["CONVERGED", "COMPLETE"], "{status:#}");
    }

    #[track_caller]
    fn sql(&self, role: &str, sql: &str) -> String {
        self.user.exec(&format!("pg-{role}-0"), &format!("psql -d app -Atc '{sql}'"))
    }

    fn acknowledged(&self) -> BTreeSet<String> {
        self.user.kubectl("logs writer").lines().map(str::to_owned).collect()
    }

    #[track_caller]
    fn comes_to_take_writes(&self) {
        let before = self.acknowledged().len();
        eventually(|| self.acknowledged().len() > before + 2, true);
    }

    /// The primary must have them now, and the replica soon.
    #[track_caller]
    fn has_every_acknowledged_row(&self, major: &str) {
        let acknowledged = self.acknowledged();
        let missing = |role| {
            let rows: BTreeSet<_> =
                self.sql(role, "select id from rows").lines().map(str::to_owned).collect();
            acknowledged.difference(&rows).count()
        };
        assert_eq!(missing("primary"), 0);
        eventually(|| missing("replica"), 0);
        for role in ["primary", "replica"] {
            assert!(self.sql(role, "show server_version").starts_with(major));
        }
    }

    /// When each pod was made, with the replica's first.
    fn births(&self) -> Vec<String> {
        let births = self
            .user
            .kubectl("get pod pg-replica-0 pg-primary-0 -o jsonpath={.items[*].metadata.creationTimestamp}");
        births.split(' ').map(str::to_owned).collect()
    }
}

#[test]
#[ignore = "needs the real node"]
fn every_acknowledged_row_outlasts_a_restart_an_upgrade_a_restore_and_random_kills() {
    let mut database = Database::install(1);

    let before = database.births();
    database.completes("plan trigger pg --name restart");
    let after = database.births();
    assert!(before[0] < after[0] && after[0] <= after[1], "{before:?} {after:?}");
    database.comes_to_take_writes();

    let waiting = database.despite_kills("update pg -p MAJOR=17");
    assert_eq!(waiting["approvals"][0]["step"], "ask");
    says(waiting["approvals"][0]["message"].as_str().unwrap(), &["The backup run-3 is taken"]);
    database.user.completes("plan trigger pg --name backup -p BACKUP_NAME=meanwhile");
    database.comes_to_take_writes();
    database.has_every_acknowledged_row("16");
    assert_eq!(database.births(), after);

    database.completes("plan approve pg");
    database.comes_to_take_writes();
    database.has_every_acknowledged_row("17");
    says(&database.user.exits(2, "rollback pg").err, &["update/upgrade/open", "irreversible"]);

    database.user.exec("writer", "touch /tmp/pause; until [ -e /tmp/paused ]; do sleep 0.1; done");
    database.completes("plan trigger pg --name backup -p BACKUP_NAME=friday");
    assert_eq!(database.user.json("get outputs pg")["lastBackup"], "friday");
    database.sql("primary", "delete from rows");
    database.completes("plan trigger pg --name restore -p BACKUP_NAME=friday");
    database.user.exec("writer", "rm /tmp/pause");
    database.comes_to_take_writes();
    database.has_every_acknowledged_row("17");
    println!("{} rows, {} kills", database.acknowledged().len(), database.kills);
    assert!(database.kills >= 10);
}

#[test]
#[ignore = "needs the real node"]
fn every_acknowledged_row_outlasts_a_failed_upgrade_and_its_rollback() {
    let mut database = Database::install(2);

    database.despite_kills("update pg -p MAJOR=17 -p CHECK_QUERY=select(1/0) --on-failure rollback");
    let status = database.despite_kills("plan approve pg");
    assert_eq!(status["state"], "CONVERGED", "{status:#}");
    assert_eq!(status["rolledBack"]["to"], 1);
    says(
        status["rolledBack"]["failure"]["message"].as_str().unwrap(),
        &["upgrade/check/check", "exited with 3"],
    );
    assert_eq!(database.user.json("get params pg")["MAJOR"], "16");
    assert_eq!(database.user.exec("pg-primary-0", "ls /data"), "16\n");
    database.comes_to_take_writes();
    database.has_every_acknowledged_row("16");

    // pg_upgrade itself refuses a column of this type. This time a person rolls back.
    database.sql("primary", "create table odd (name regproc)");
    database.despite_kills("update pg -p MAJOR=17 --on-failure hold");
    let status = database.despite_kills("plan approve pg");
    assert_eq!(status["state"], "FAILED", "{status:#}");
    says(status["failures"][0]["message"].as_str().unwrap(), &["upgrade/convert/convert"]);
    database.completes("rollback pg");
    database.comes_to_take_writes();
    database.has_every_acknowledged_row("16");
    println!("{} rows, {} kills", database.acknowledged().len(), database.kills);
    assert!(database.kills >= 10);
}

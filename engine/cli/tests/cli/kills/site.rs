//! Where a workload runs: a cluster and a store, and ways to look at both between two processes.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;

use super::journal::Journal;
use crate::migration_checks::{items, text};
use crate::real_node::images::SHELL;
use crate::real_node::tenant::Tenant;
use crate::user::{Running, User, node};

const FAULTS: &str = "
pods: [{name: bad-, outcome: fail, delay: 10ms}, {delay: 10ms}]
commands: [{command: uuid, stdout: simulated}]
";

const JOURNAL_CLAIM: &str = "
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: journal}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}
";

enum Cluster {
    Simulated(User),
    Real(Tenant),
}

#[derive(PartialEq)]
pub enum Store {
    /// The folder `state` in the user's home.
    Folder,
    /// Secrets in the user's namespace.
    Cluster,
}

/// The user's home has this module's packages under `packages/`.
pub struct Site {
    cluster: Cluster,
    store: Store,
    pub journal: Journal,
    /// The cluster's objects at the latest look.
    objects: RefCell<Vec<Value>>,
}

impl Site {
    pub fn simulated() -> Self {
        let mut user = User::simulating();
        user.write("faults.yaml", FAULTS);
        user.options.extend(["--faults", "faults.yaml"].map(String::from));
        Self::new(Cluster::Simulated(user), Store::Folder)
    }

    /// Has the claim `journal`, whose volume is a folder of this machine.
    pub fn on_the_node() -> Self {
        let tenant = Tenant::new();
        tenant.apply(JOURNAL_CLAIM);
        let uid = tenant.kubectl("get pvc journal -o jsonpath={.metadata.uid}");
        let journal = Journal::in_file(node().join(format!("volumes/pvc-{uid}/entries")));
        Self { journal, ..Self::of(tenant, Store::Folder) }
    }

    pub fn of(tenant: Tenant, store: Store) -> Self {
        Self::new(Cluster::Real(tenant), store)
    }

    fn new(cluster: Cluster, store: Store) -> Self {
        let site = Self { cluster, store, journal: Journal::default(), objects: RefCell::default() };
        let packages = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/kills/packages");
        std::os::unix::fs::symlink(packages, site.user().path("packages")).unwrap();
        site
    }

    pub fn user(&self) -> &User {
        match &self.cluster {
            Cluster::Simulated(user) => user,
            Cluster::Real(tenant) => tenant,
        }
    }

    pub fn is_simulated(&self) -> bool {
        matches!(self.cluster, Cluster::Simulated(_))
    }

    pub fn namespace(&self) -> &str {
        if self.is_simulated() { "default" } else { self.user().namespace() }
    }

    /// An image with a shell.
    pub fn image(&self) -> &str {
        if self.is_simulated() { "shell" } else { &SHELL }
    }

    fn with_store(&self, line: &str) -> String {
        match self.store {
            Store::Folder => format!("{line} --state state --history-limit 10000"),
            Store::Cluster => format!("{line} --store cluster --store-namespace {}", self.namespace()),
        }
    }

    /// Starts a command that is going to be killed.
    pub fn start(&self, line: &str) -> Running {
        if self.store == Store::Cluster {
            // This process need not wait for the Lease of a dead one to lapse.
            self.user().kubectl("delete leases --all");
        }
        self.user().start(&self.with_store(&format!("{line} --log-format json")))
    }

    /// Runs a command to its end, and gives its result.
    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        self.user().json(&self.with_store(line))
    }

    /// Each run's plan and status.
    pub fn history(&self, instance: &str) -> Vec<String> {
        let runs = self.json(&format!("plan history {instance}"));
        items(&runs).iter().map(|run| format!("{} {}", text(&run["plan"]), text(&run["status"]))).collect()
    }

    /// Whether a process has got as far as to lock a new state folder, or to make its Lease.
    pub fn store_has_been_taken(&self) -> bool {
        match self.store {
            Store::Folder => self.user().path("state/run/lock").exists(),
            Store::Cluster => !self.user().kubectl("get leases -o name").is_empty(),
        }
    }

    /// Gives every instance's status. It also notes the cluster's Jobs, and checks that no password has changed.
    ///
    /// Opening a state folder repairs it. So this reads a copy, and the next process finds what a kill has left.
    pub fn look(&self) -> Vec<Value> {
        let user = self.user();
        let statuses = match self.store {
            Store::Folder if !user.path("state").exists() => return Vec::new(),
            Store::Folder => {
                let copy = "rm -rf copy; mkdir copy; tar -cf - --exclude=run state | tar -xpf - -C copy";
                user.shell(copy).exits(0);
                user.json("get instances -A --state copy/state")
            }
            Store::Cluster => self.json("get instances -A"),
        };
        let objects = match &self.cluster {
            Cluster::Simulated(_) => simulated_objects(&user.start("export --state copy/state").ends().out),
            Cluster::Real(tenant) => tenant.list("jobs,configmaps,secrets"),
        };
        self.journal.note_jobs(&objects);

        let earlier = self.passwords();
        self.objects.replace(objects);
        for (name, password) in self.passwords() {
            assert!(earlier.get(&name).is_none_or(|it| *it == password), "the Secret {name} has changed");
        }
        items(&statuses).to_vec()
    }

    /// Checks the ConfigMaps that have the key `value`, as of the latest look. Each is `NAME=VALUE`.
    #[track_caller]
    pub fn assert_has_values(&self, expected: &[impl AsRef<str>]) {
        let found = self.data("ConfigMap", "value");
        let mut found: Vec<_> = found.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let mut expected: Vec<_> = expected.iter().map(AsRef::as_ref).collect();
        found.sort();
        expected.sort_unstable();
        assert_eq!(found, expected);
    }

    /// The password in each Secret that has one, as of the latest look.
    pub fn passwords(&self) -> BTreeMap<String, String> {
        self.data("Secret", "password")
    }

    fn data(&self, kind: &str, key: &str) -> BTreeMap<String, String> {
        let mut found = BTreeMap::new();
        for object in self.objects.borrow().iter().filter(|object| object["kind"] == kind) {
            if let Some(value) = object["data"][key].as_str() {
                found.insert(text(&object["metadata"]["name"]).to_owned(), value.to_owned());
            }
        }
        found
    }

    /// The cluster's objects as of the latest look. Of a real one it has the Jobs, ConfigMaps and Secrets.
    pub fn objects(&self) -> Vec<Value> {
        self.objects.borrow().clone()
    }
}

/// The export is empty if the store has never held an instance.
fn simulated_objects(export: &str) -> Vec<Value> {
    let mut owners = export.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let Some(cluster) = owners.find(|owner| owner["owner"] == "cluster") else { return Vec::new() };
    items(&cluster["records"]).iter().filter_map(|record| record["value"].get("object").cloned()).collect()
}

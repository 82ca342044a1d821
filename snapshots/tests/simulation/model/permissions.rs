//! What the requests that are in force allow.
//!
//! A request's permissions last until its work is done, a later request makes a revision, or an
//! uninstall takes over. A run keeps those with which its round began, and hands them to its children.

use super::revisions::package_of;
use super::rows::{InstanceRow, Work};
use super::{Instance, Model, Verdict, demand, parent_of};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Permissions {
    pub take_ownership: bool,
    pub adopt: bool,
    /// An instance that the request makes has to run `deploy`. Only an adoption may do without.
    pub deploy: bool,
    pub prune: bool,
    pub uninstall: bool,
    pub purge: bool,
    pub keep_objects: bool,
}

/// What the user means by a request.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Intent {
    pub permissions: Permissions,
    pub regenerates: bool,
    /// It is a `cancel --force`.
    pub abandons: bool,
}

/// A request that has just been admitted.
pub struct Asked {
    pub regenerates: bool,
    is_from_parent: bool,
}

impl Instance {
    /// For a run on this revision. One commit may start a run and then make a later revision, which
    /// takes nothing from that run.
    pub(super) fn permissions_in_force(&self, revision: usize) -> Permissions {
        let revoked = if revision < self.latest() { &self.just_revoked[..] } else { &[] };
        let any = |allows: fn(&Permissions) -> bool| {
            self.grants.iter().chain(revoked).any(|(_, permissions)| allows(permissions))
        };
        Permissions {
            take_ownership: any(|it| it.take_ownership),
            adopt: any(|it| it.adopt),
            deploy: true,
            prune: any(|it| it.prune),
            uninstall: any(|it| it.uninstall),
            purge: any(|it| it.purge),
            keep_objects: any(|it| it.keep_objects),
        }
    }

    /// A revision has been made, by the user's request with the key `by`, by the parent, or by a hop.
    pub(super) fn revoke_grants(&mut self, by: Option<&str>, asked: &[Asked]) {
        if parent_of(&self.owner).is_none() {
            let by: u64 = by.unwrap().parse().unwrap();
            self.just_revoked.extend(self.grants.extract_if(.., |(key, _)| *key < by));
        } else if asked.iter().any(|request| request.is_from_parent) {
            let earlier = self.grants.len() - asked.len();
            self.just_revoked.extend(self.grants.drain(..earlier));
        }
    }
}

impl Model {
    /// Takes in the requests whose receipts are new.
    pub(super) fn see_requests(&mut self, owner: &str, head: &InstanceRow) -> Result<Vec<Asked>, String> {
        let mut asked = Vec::new();
        for receipt in &head.receipts {
            let known = self.instance_mut(owner).receipts.insert(receipt.number, receipt.parent_run);
            let Some(key) = receipt.key else { continue };
            if known == Some(receipt.parent_run) {
                continue;
            }
            let (key, intent) = match receipt.parent_run {
                Some((run, _)) => {
                    (0, Intent { permissions: self.handed_down(owner, run), ..Intent::default() })
                }
                None => {
                    let key = key.parse().unwrap();
                    (key, self.intents[&key])
                }
            };
            if intent.regenerates {
                self.allow_new_passwords(owner);
            }
            // A repeated adoption takes up the values that it finds, even those that the first one has written.
            let takes_up_values = intent.permissions.adopt && self.has_stored_seed(owner);
            let instance = self.instance_mut(owner);
            instance.has_taken_up_values |= takes_up_values;
            if instance.revisions.is_empty() || intent.permissions.adopt {
                instance.installed_with = intent.permissions;
            }
            if intent.abandons {
                instance.abandon_upgrade();
            }
            if intent.permissions.uninstall {
                instance.grants.clear();
                asked.clear();
            }
            instance.grants.push((key, intent.permissions));
            asked.push(Asked {
                regenerates: intent.regenerates,
                is_from_parent: receipt.parent_run.is_some(),
            });
        }
        self.check_leaving(owner)?;
        Ok(asked)
    }

    /// What a run of the parent of `owner` allows it.
    fn handed_down(&self, owner: &str, run: u64) -> Permissions {
        let parent = &self.instances[parent_of(owner).unwrap()];
        let run = &parent.runs[&run];
        let own = run.permissions;
        match run.row.work {
            Work::Uninstall => own,
            Work::Prune if parent.revision(run.row.revision).wants_child(package_of(owner)) => own,
            Work::Prune => {
                self.tally.count("children removed by a prune");
                Permissions { uninstall: own.prune, ..own }
            }
            // An adoption reaches the children itself only if no `deploy` follows it.
            Work::Adopt => {
                Permissions { take_ownership: own.take_ownership, deploy: false, ..parent.installed_with }
            }
            Work::Plan(_) | Work::MoveChildren => Permissions {
                take_ownership: own.take_ownership,
                adopt: own.adopt,
                deploy: true,
                ..Permissions::default()
            },
        }
    }

    fn check_leaving(&self, owner: &str) -> Verdict {
        let instance = &self.instances[owner];
        let is_allowed = !instance.is_leaving || instance.permissions_in_force(instance.latest()).uninstall;
        demand(is_allowed, || format!("{owner} is being uninstalled, and nobody asked for that"))
    }
}

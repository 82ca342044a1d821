//! Generated values: a random password, and the key that a Pipe makes. Each stays the same for as
//! long as the instance or its data is there, unless somebody asks for a new one.

use phaseline::ObjectRef;
use serde_json::Value;

use super::runs::Run;
use super::{Instance, Model, Verdict, demand, root_of};

const SUFFIXES: [&str; 2] = [".password", ".key"];
pub const GENERATED: &str = ".phaseline-generated";

pub struct Password {
    value: Value,
    /// What it was when a new one was asked for, until that request has been carried out.
    to_replace: Option<Value>,
    /// It may change, and need not. Its Pipe has yet to complete, and makes all its outputs anew if it is
    /// interrupted; or its seed has been replaced with permission.
    is_provisional: bool,
}

impl Model {
    /// `may_replace` tells that the Secret was somebody else's, and is taken with permission.
    pub(super) fn password_written(
        &mut self,
        owner: &str,
        secret: &Value,
        is_new: bool,
        may_replace: bool,
    ) -> Verdict {
        let object = ObjectRef::of(secret);
        let Some(suffix) = SUFFIXES.into_iter().find(|suffix| object.name.ends_with(suffix)) else {
            return Ok(());
        };
        let value = &secret["data"];
        let root = self.instances.get(root_of(owner));
        let may_replace =
            may_replace || root.is_some_and(|root| root.regenerates_at_install && root.converged == 0);
        let Some(known) = self.passwords.get_mut(&(owner.to_owned(), suffix)) else {
            // It may have been rendered before the request for new values, and so be replaced at once.
            let is_regenerating = self.instances.get(root_of(owner)).is_some_and(|root| root.is_regenerating);
            let password = Password {
                value: value.clone(),
                to_replace: is_regenerating.then_some(Value::Null),
                is_provisional: suffix == ".key",
            };
            self.passwords.insert((owner.to_owned(), suffix), password);
            return Ok(());
        };
        self.tally.count(if is_new {
            "passwords made again for kept data"
        } else {
            "passwords written again"
        });
        let is_allowed =
            known.value == *value || known.to_replace.is_some() || known.is_provisional || may_replace;
        known.is_provisional &= suffix == ".key" || known.value == *value;
        known.value = value.clone();
        demand(is_allowed, || format!("{object} has a new value, and nobody asked for one"))
    }

    /// An uninstall has deleted a Secret. Generated values may go with it only if no data stays.
    pub(super) fn secret_removed(&mut self, owner: &str, secret: &ObjectRef, is_purge: bool) {
        if is_purge || !self.has_data(owner) {
            let goes = |suffix: &str| secret.name.ends_with(suffix) || secret.name.ends_with(GENERATED);
            self.passwords.retain(|(whose, suffix), _| whose != owner || !goes(suffix));
        }
    }

    pub(super) fn allow_new_passwords(&mut self, root: &str) {
        for (_, password) in self.passwords.iter_mut().filter(|((owner, _), _)| root_of(owner) == root) {
            password.to_replace.get_or_insert_with(|| password.value.clone());
        }
    }

    /// A `deploy` has completed. A child that its revision disables or lacks need not get new values, even if it
    /// is back before the instance has converged.
    pub(super) fn excuse_disabled_children(&mut self, owner: &str, revision: usize) {
        let revision = self.instances[owner].revision(revision);
        let prefix = format!("{owner}-");
        for ((whose, _), password) in &mut self.passwords {
            let Some(descendant) = whose.strip_prefix(&prefix) else { continue };
            let child = root_of(descendant);
            if !revision.wants_child(child) {
                password.is_provisional |= password.to_replace.take().is_some();
            }
        }
    }

    /// A request for new values has converged.
    pub(super) fn check_regenerated(&mut self, root: &str) -> Verdict {
        let family: Vec<_> = self.family(root).iter().map(|member| member.owner.clone()).collect();
        for ((owner, suffix), password) in
            self.passwords.iter_mut().filter(|((owner, _), _)| family.contains(owner))
        {
            if let Some(old) = password.to_replace.take() {
                self.tally.count("passwords regenerated");
                demand(old != password.value, || {
                    format!("{owner} was to get a new {suffix}, and has the old one")
                })?;
            }
        }
        Ok(())
    }

    /// `--take-ownership` has put another seed in the cluster, and other names for the outputs of Pipes.
    pub(super) fn seed_taken(&mut self, owner: &str) {
        for (_, password) in self.passwords.iter_mut().filter(|((whose, _), _)| whose == owner) {
            password.is_provisional = true;
        }
    }

    pub(super) fn pipe_completed(&mut self, owner: &str) {
        if let Some(key) = self.passwords.get_mut(&(owner.to_owned(), ".key")) {
            key.is_provisional = false;
        }
    }

    pub(super) fn check_outputs(&self, instance: &Instance, run: &Run) -> Verdict {
        let suffixes = &[".key", ".cert"][..1 + usize::from(run.blueprint.pipes_certificate)];
        let has = |suffix: &&str| self.held_by(instance).any(|object| object.name.ends_with(suffix));
        demand(suffixes.iter().all(has), || "one of its outputs is missing".into())
    }
}

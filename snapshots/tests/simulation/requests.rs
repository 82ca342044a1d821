//! The requests that a user makes at random.

use std::collections::BTreeMap;
use std::fmt;

use phaseline::status::InstanceStatus;
use phaseline::{Engine, InstanceId, Request, Source, State};

use crate::driver::SHARED_NAMESPACE;
use crate::model::{Intent, Permissions};
use crate::packages::{ROOT, VERSIONS};
use crate::tally::Tally;
use crate::world::World;

/// How a one-run value of `V` begins.
pub const ONE_RUN: &str = "once";

#[derive(Clone, Debug)]
pub struct Asked {
    pub id: InstanceId,
    /// It is different for every request, and rises.
    pub key: u64,
    pub verb: Verb,
    pub values: BTreeMap<&'static str, String>,
    pub force: bool,
    pub skip_cleanup: bool,
    pub intent: Intent,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verb {
    Install(&'static str),
    Ensure(&'static str),
    Update,
    Upgrade(&'static str),
    Approve { proposal: String, version: String },
    Trigger(&'static str),
    Cancel,
    Retry,
    Uninstall,
}

impl Asked {
    pub fn new(id: &InstanceId, verb: Verb, key: u64) -> Self {
        let permissions =
            Permissions { deploy: true, uninstall: verb == Verb::Uninstall, ..Permissions::default() };
        let intent = Intent { permissions, ..Intent::default() };
        Self { id: id.clone(), key, verb, values: BTreeMap::new(), force: false, skip_cleanup: false, intent }
    }

    pub fn set(&mut self, name: &'static str, value: impl ToString) {
        self.values.insert(name, value.to_string());
    }

    /// Whether it asks the instance to be something, so that its completion speaks of convergence.
    pub fn is_change(&self) -> bool {
        !matches!(self.verb, Verb::Trigger(_) | Verb::Cancel | Verb::Retry | Verb::Uninstall)
    }

    pub fn version(&self) -> Option<&str> {
        match &self.verb {
            Verb::Install(version) | Verb::Ensure(version) | Verb::Upgrade(version) => Some(version),
            Verb::Approve { version, .. } => Some(version),
            Verb::Update | Verb::Trigger(_) | Verb::Cancel | Verb::Retry | Verb::Uninstall => None,
        }
    }

    pub fn request(&self) -> Request {
        let id = self.id.clone();
        let package = Source::Name(ROOT.into());
        let mut request = match &self.verb {
            Verb::Install(version) => Request::install(id, package).starting_version(*version),
            Verb::Ensure(version) => Request::ensure(id, package).version(*version),
            Verb::Update => Request::update(id),
            Verb::Upgrade(version) => Request::upgrade(id, None).version(format!("<={version}")),
            Verb::Approve { proposal, .. } => Request::approve(proposal),
            Verb::Trigger(plan) => Request::trigger(id, *plan),
            Verb::Cancel => Request::cancel(id),
            Verb::Retry => Request::retry(id),
            Verb::Uninstall => Request::uninstall(id),
        };
        for (name, value) in &self.values {
            request = request.set(*name, value);
        }
        let allowed = self.intent.permissions;
        request
            .key(self.key.to_string())
            .by(self.key.to_string())
            .create_namespace(self.id.namespace != SHARED_NAMESPACE)
            .force(self.force)
            .skip_cleanup(self.skip_cleanup)
            .take_ownership(allowed.take_ownership)
            .adopt(allowed.adopt)
            .redeploy(allowed.adopt && allowed.deploy)
            .prune(allowed.prune)
            .purge(allowed.purge)
            .keep_objects(allowed.keep_objects)
            .regenerate(self.intent.regenerates)
    }

    /// `has_past` tells that an earlier instance of this name may have left objects to adopt.
    pub async fn random(world: &World, engine: &Engine, root: &InstanceId, key: u64, has_past: bool) -> Self {
        let Ok(status) = engine.status(root).await else { return Self::install(world, root, key, has_past) };
        let child = status.children.get(world.below(8) as usize).map(|child| root.sibling(child));
        let anyone = child.as_ref().unwrap_or(root);
        let (id, verb) = match world.below(32) {
            0..9 => (root, Verb::Update),
            9..14 => (root, Verb::Upgrade(VERSIONS[1 + world.below(2) as usize])),
            14..16 => (root, Verb::Ensure(at_least(world, &status))),
            16..19 => (anyone, Verb::Trigger("backup")),
            19..21 => (root, Verb::Trigger(["deploy", "update"][usize::from(world.one_in(3))])),
            21..26 if status.state == State::Converged && !world.one_in(4) => (root, Verb::Update),
            21..26 => (anyone, Verb::Cancel),
            26..29 => (anyone, Verb::Retry),
            29..31 => (root, Verb::Uninstall),
            _ => return Self::new(root, approval(engine, root).await, key),
        };
        let mut asked = Self::new(id, verb, key);
        asked.force = world.one_in(if asked.verb == Verb::Cancel { 2 } else { 6 });
        asked.choose_options(world);
        asked
    }

    pub fn install(world: &World, root: &InstanceId, key: u64, may_adopt: bool) -> Self {
        let version = VERSIONS[usize::from(world.one_in(6))];
        let verb = if world.one_in(8) { Verb::Ensure(version) } else { Verb::Install(version) };
        let mut asked = Self::new(root, verb, key);
        asked.set("V", key);
        if version == VERSIONS[0] {
            asked.set("X", key);
        }
        let allowed = &mut asked.intent.permissions;
        if may_adopt && asked.verb == Verb::Install(version) && !world.one_in(3) {
            allowed.adopt = true;
            allowed.deploy = !world.one_in(4);
            asked.intent.regenerates = world.one_in(6);
        }
        asked
    }

    fn choose_options(&mut self, world: &World) {
        let key = self.key;
        match self.verb {
            Verb::Update => match world.below(10) {
                0..4 => self.set("V", key),
                4..6 => self.set("ON", world.one_in(3)),
                6..8 => self.set("W", key),
                8 => self.intent.regenerates = true,
                _ => {}
            },
            Verb::Upgrade(_) | Verb::Ensure(_) if world.one_in(3) => self.set("V", key),
            Verb::Trigger("backup") => self.set("TOKEN", key),
            Verb::Trigger(_) if !world.one_in(3) => self.set("V", format!("{ONE_RUN}{key}")),
            Verb::Cancel => self.intent.abandons = self.force,
            Verb::Uninstall => {
                self.skip_cleanup = world.one_in(3);
                match world.below(6) {
                    0 | 1 => self.intent.permissions.purge = true,
                    2 => self.intent.permissions.keep_objects = true,
                    _ => {}
                }
            }
            _ => {}
        }
        if self.is_change() {
            if world.one_in(6) {
                self.set("W", key);
            }
            let allowed = &mut self.intent.permissions;
            allowed.prune = world.one_in(3);
            allowed.purge = allowed.prune && world.one_in(2);
            allowed.take_ownership = world.one_in(6);
        }
    }
}

/// The instance's version, or a higher one.
fn at_least(world: &World, status: &InstanceStatus) -> &'static str {
    let own = VERSIONS.iter().position(|version| *version == status.operator_version).unwrap();
    VERSIONS[own.max(world.below(3) as usize)]
}

async fn approval(engine: &Engine, root: &InstanceId) -> Verb {
    _ = engine.check_upgrades(Some(&root.namespace)).await;
    let proposals = engine.proposals(Some(&root.namespace)).await.unwrap_or_default();
    match proposals.into_iter().find(|proposal| proposal.changes[0].instance == root.name) {
        Some(proposal) => Verb::Approve { version: proposal.changes[0].to.clone(), proposal: proposal.id },
        None => Verb::Retry,
    }
}

impl Asked {
    fn options(&self) -> impl Iterator<Item = &'static str> {
        let allowed = self.intent.permissions;
        let options = [
            (allowed.adopt, "adoptions"),
            (allowed.prune, "with prune"),
            (allowed.purge, "with purge"),
            (allowed.keep_objects, "with keep-objects"),
            (allowed.take_ownership, "with take-ownership"),
            (self.intent.regenerates, "with regenerate"),
            (self.values.get("V").is_some_and(|value| value.starts_with(ONE_RUN)), "with one-run values"),
        ];
        options.into_iter().filter(|(is_given, _)| *is_given).map(|(_, option)| option)
    }

    /// Counts it as acknowledged.
    pub fn count(&self, tally: &Tally) {
        tally.count("acknowledged requests");
        tally.count(match self.verb {
            Verb::Install(_) => "installs",
            Verb::Ensure(_) => "ensures",
            Verb::Update => "updates",
            Verb::Upgrade(_) => "upgrades",
            Verb::Approve { .. } => "approvals",
            Verb::Trigger("backup") => "backups",
            Verb::Trigger(_) => "other triggers",
            Verb::Cancel if self.force => "forced cancels",
            Verb::Cancel => "cancels",
            Verb::Retry => "retries",
            Verb::Uninstall => "uninstalls",
        });
        for option in self.options() {
            tally.count(option);
        }
    }
}

impl fmt::Display for Asked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { id, key, verb, values, force, .. } = self;
        write!(
            f,
            "request {key}: {id} {verb:?} {values:?} force={force} deploy={}",
            self.intent.permissions.deploy
        )?;
        self.options().try_for_each(|option| write!(f, ", {option}"))
    }
}

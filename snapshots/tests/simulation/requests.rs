//! The requests that a user makes at random.

use phaseline::{Engine, InstanceId, Request, Source};

use crate::packages::{ROOT, VERSIONS};
use crate::world::World;

pub struct Asked {
    pub id: InstanceId,
    pub request: Request,
    pub meaning: Meaning,
    pub values: Vec<(&'static str, String)>,
    pub force: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Meaning {
    Install(String),
    Update,
    /// To this version.
    Upgrade(String),
    /// With this token.
    Trigger(String),
    Cancel,
    Retry,
    Uninstall,
}

impl Asked {
    /// `number` is different for every request, and rises.
    pub fn new(id: &InstanceId, meaning: Meaning, number: u64) -> Self {
        let request = match &meaning {
            Meaning::Install(version) => {
                Request::install(id.clone(), Source::Name(ROOT.into())).starting_version(version)
            }
            Meaning::Update => Request::update(id.clone()),
            Meaning::Upgrade(version) => Request::upgrade(id.clone(), None).version(format!("<={version}")),
            Meaning::Trigger(token) => Request::trigger(id.clone(), "backup").set("TOKEN", token),
            Meaning::Cancel => Request::cancel(id.clone()),
            Meaning::Retry => Request::retry(id.clone()),
            Meaning::Uninstall => Request::uninstall(id.clone()),
        };
        Self {
            id: id.clone(),
            request: request.key(number.to_string()),
            meaning,
            values: Vec::new(),
            force: false,
        }
    }

    pub fn set(mut self, name: &'static str, value: impl ToString) -> Self {
        self.values.push((name, value.to_string()));
        Self { request: self.request.set(name, value.to_string()), ..self }
    }

    pub fn with(self, option: impl FnOnce(Request) -> Request) -> Self {
        Self { request: option(self.request), ..self }
    }

    pub async fn random(world: &World, engine: &Engine, root: &InstanceId, number: u64) -> Self {
        let one_in = |count| world.below(count) == 0;
        let Ok(status) = engine.status(root).await else {
            return Self::new(root, Meaning::Install(VERSIONS[usize::from(one_in(5))].into()), number)
                .set("V", number);
        };
        let child = status.children.get(world.below(8) as usize).map(|child| root.sibling(child));
        let anyone = child.as_ref().unwrap_or(root);
        let mut asked = match world.below(16) {
            0..4 => Self::new(root, Meaning::Update, number).set("V", number),
            4 => Self::new(root, Meaning::Update, number).set("ON", one_in(2)),
            5..7 => Self::new(root, Meaning::Upgrade(VERSIONS[1 + usize::from(one_in(2))].into()), number),
            7..10 => Self::new(anyone, Meaning::Trigger(number.to_string()), number),
            10..12 => Self::new(anyone, Meaning::Cancel, number),
            12..14 => Self::new(anyone, Meaning::Retry, number),
            14 => Self::new(root, Meaning::Uninstall, number).with(|it| it.skip_cleanup(one_in(3))),
            _ => return Self::approval(engine, root, number).await,
        };
        if matches!(asked.meaning, Meaning::Update | Meaning::Upgrade(_)) {
            asked = asked.with(|it| it.prune(one_in(4)));
            asked = if one_in(3) { asked.set("W", number) } else { asked };
        }
        let force = one_in(6);
        Self { force, ..asked.with(|it| it.force(force)) }
    }

    async fn approval(engine: &Engine, root: &InstanceId, number: u64) -> Self {
        _ = engine.check_upgrades(None).await;
        let proposals = engine.proposals(None).await.unwrap_or_default();
        match proposals.into_iter().find(|proposal| proposal.changes[0].instance == root.name) {
            Some(proposal) => Self::new(root, Meaning::Upgrade(proposal.changes[0].to.clone()), number)
                .with(|_| Request::approve(proposal.id).key(number.to_string())),
            None => Self::new(root, Meaning::Retry, number),
        }
    }
}

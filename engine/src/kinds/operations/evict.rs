//! The `Evict` kind: evicts one pod, as disruption budgets allow, and waits for its replacement.
//!
//! The pod's UID is noted before anything is sent, and every eviction names it. So no attempt can ever evict
//! the replacement, though that may have the same name.

use phaseline_plans::names::{ObjectRef, items, text};
use phaseline_plans::operation::{Evict, Operation};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::sleep;

use super::{POLLS, only_describe, read_target, rendered};
use crate::base::cluster::{Eviction, Scope};
use crate::base::json::{is_terminating, label, name, uid};
use crate::base::pods::{self, REVISION, TEMPLATE_HASH};
use crate::kinds::{TaskContext, TaskError, TaskKind};
use crate::objects::INSTANCE;

pub(super) struct EvictKind;

/// The task's note.
#[derive(Serialize, Deserialize)]
struct Victim {
    uid: String,
    /// `None` for a StatefulSet's pod, whose replacement has its name.
    siblings: Option<Siblings>,
}

/// The pods of the victim's controller before the eviction, the victim among them.
#[derive(Serialize, Deserialize)]
struct Siblings {
    controller: String,
    /// A label that they all have.
    label: (String, String),
    /// The end of each one's UID, which is enough to tell a new pod.
    known: Vec<String>,
}

impl TaskKind for EvictKind {
    type Spec = Operation;

    async fn run(&self, _: &Operation, context: &TaskContext) -> Result<(), TaskError> {
        let Evict { pod } = rendered(context)?;
        let pod = ObjectRef::new("v1", "Pod", Some(&context.instance().namespace), &pod);
        let victim = match context.note()? {
            Some(victim) => victim,
            None => {
                let victim = choose(context, &pod).await.map_err(|error| error.about(&pod))?;
                context.keep_note(&victim).await?;
                victim
            }
        };
        evict(context, &pod, &victim.uid).await?;
        let replacement = match &victim.siblings {
            None => replacement_of_the_same_name(context, &pod, &victim.uid).await?,
            Some(siblings) => replacement_among_siblings(context, &pod, &victim.uid, siblings).await?,
        };
        context.output("self", replacement);
        Ok(())
    }

    async fn preview(&self, _: &Operation, context: &TaskContext) -> Result<(), TaskError> {
        only_describe(context, format_args!("evict Pod {}", rendered::<Evict>(context)?.pod));
        Ok(())
    }
}

fn controller(pod: &Value) -> Option<&Value> {
    let owners = items(pod, "/metadata/ownerReferences");
    owners.iter().find(|owner| owner["controller"] == true).or(owners.first())
}

fn short_uid(pod: &Value) -> String {
    let uid = uid(pod);
    uid[uid.ceil_char_boundary(uid.len().saturating_sub(12))..].to_owned()
}

async fn choose(context: &TaskContext, pod: &ObjectRef) -> Result<Victim, TaskError> {
    let live = read_target(context, pod).await?;
    let owner = controller(&live).filter(|owner| owner["kind"] != "Job" && owner["kind"] != "Node");
    let owner =
        owner.ok_or_else(|| TaskError::fatal("no controller would replace it, so it is not evicted"))?;
    if owner["kind"] == "StatefulSet" {
        return Ok(Victim { uid: uid(&live).to_owned(), siblings: None });
    }
    let labels = live["metadata"]["labels"].as_object().into_iter().flat_map(|labels| labels.keys());
    let mut keys = [INSTANCE, TEMPLATE_HASH, REVISION].into_iter().chain(labels.map(String::as_str));
    let shared = keys.find_map(|key| Some((key.to_owned(), label(&live, key)?.to_owned())));
    let shared =
        shared.ok_or_else(|| TaskError::fatal("it has no label by which to find its replacement"))?;
    let mut siblings =
        Siblings { controller: text(owner, "/uid").to_owned(), label: shared, known: Vec::new() };
    let present = siblings.list(context, pod).await?;
    siblings.known =
        present.iter().filter(|it| !is_terminating(it) && uid(it) != uid(&live)).map(short_uid).collect();
    siblings.known.push(short_uid(&live));
    Ok(Victim { uid: uid(&live).to_owned(), siblings: Some(siblings) })
}

impl Siblings {
    async fn list(&self, context: &TaskContext, pod: &ObjectRef) -> Result<Vec<Value>, TaskError> {
        let mut pods = context.cluster()?.list(&Scope::of(pod), (&self.label.0, &self.label.1)).await?;
        pods.retain(|pod| controller(pod).is_some_and(|owner| owner["uid"] == *self.controller));
        Ok(pods)
    }
}

async fn evict(context: &TaskContext, pod: &ObjectRef, victim: &str) -> Result<(), TaskError> {
    let cluster = context.cluster()?;
    let mut polls = 0;
    while cluster.get(pod).await?.is_some_and(|live| uid(&live) == victim && !is_terminating(&live)) {
        match cluster.evict(pod, victim).await.map_err(|error| error.about(pod))? {
            Eviction::Accepted => break,
            Eviction::Blocked(why) => context.waiting(format!("{pod} may not be evicted yet: {why}")),
        }
        polls = u32::saturating_add(polls, 1);
        sleep(POLLS.exact_pause(polls)).await;
    }
    Ok(())
}

async fn replacement_of_the_same_name(
    context: &TaskContext,
    pod: &ObjectRef,
    victim: &str,
) -> Result<Value, TaskError> {
    let mut watch = context.watch(pod).await?;
    loop {
        let why = match watch.next().await? {
            None => "it has not been replaced yet".to_owned(),
            Some(live) if uid(&live) == victim || is_terminating(&live) => "it is shutting down".to_owned(),
            Some(live) if pods::is_ready(&live) => return Ok(live),
            Some(live) => format!("its replacement {}", pods::trouble(&live)),
        };
        context.waiting(format!("{pod}: {why}"));
    }
}

/// Other evictions may be under way, and nothing says which new pod replaces which. So all must be ready.
async fn replacement_among_siblings(
    context: &TaskContext,
    pod: &ObjectRef,
    victim: &str,
    siblings: &Siblings,
) -> Result<Value, TaskError> {
    let mut polls = 0;
    loop {
        let present = siblings.list(context, pod).await?;
        let staying = || present.iter().filter(|it| !is_terminating(it) && it["status"]["phase"] != "Failed");
        let new = || staying().filter(|it| !siblings.known.contains(&short_uid(it)));
        let why = match (new().find(|it| !pods::is_ready(it)), new().next()) {
            _ if present.iter().any(|it| uid(it) == victim) => "it is shutting down".to_owned(),
            (Some(unready), _) => format!("its replacement {} {}", name(unready), pods::trouble(unready)),
            (None, Some(ready)) if staying().count() >= siblings.known.len() => return Ok(ready.clone()),
            (None, _) => "it has not been replaced yet".to_owned(),
        };
        context.waiting(format!("{pod}: {why}"));
        polls = u32::saturating_add(polls, 1);
        sleep(POLLS.exact_pause(polls)).await;
    }
}

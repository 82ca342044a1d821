//! `spec.planExecution`: setting `planName` triggers a plan, and clearing it cancels.
//!
//! The controller gives each request a `uid`, which makes the engine's key, and remembers that key
//! in `status.trigger`, so that it can take the request back once the spec no longer has it.

use phaseline::{Engine, Error, Refusal, Request, Status};
use serde_json::json;

use super::resource::{Resource, text};

#[derive(Default)]
pub struct Execution {
    /// The key of the request that is under way.
    pub trigger: Option<String>,
    pub refusal: Option<Refusal>,
}

pub async fn carry_out(engine: &Engine, resource: &mut Resource<'_>) -> Result<Execution, Error> {
    let (id, asked) = (resource.id.clone(), resource.live["spec"]["planExecution"].clone());
    let (plan, earlier) = (text(&asked["planName"]), text(&resource.live["status"]["trigger"]).to_owned());
    let mut uid = text(&asked["uid"]).to_owned();
    let key = |uid: &str| format!("{uid}/{plan}/");
    if let Some((_, withdrawn)) =
        earlier.trim_end_matches('/').split_once('/').filter(|_| earlier != key(&uid))
    {
        // Naming a plan that hangs, and clearing the name, is the way to cancel any plan.
        let is_unfinished =
            engine.receipt(&id, &earlier).await?.is_some_and(|receipt| receipt.outcome().is_none());
        engine.submit(Request::withdraw(id.clone(), &earlier)).await?;
        if is_unfinished && engine.status(&id).await?.run.is_some_and(|run| run.plan == withdrawn) {
            engine.submit(Request::cancel(id.clone())).await?;
        }
    }
    if plan.is_empty() {
        if !uid.is_empty() {
            resource.patch(json!({"spec": {"planExecution": null}})).await?;
        }
        return Ok(Execution::default());
    }
    let shown = &resource.live["status"]["planStatus"][plan];
    let has_ended =
        [Status::Complete, Status::FatalError].iter().any(|status| shown["status"] == status.to_string());
    let kudo_ran_it = has_ended && !uid.is_empty() && shown["uid"] == uid;
    if uid.is_empty() {
        uid = uuid::Uuid::new_v4().to_string();
        resource.patch(json!({"spec": {"planExecution": {"uid": uid}}})).await?;
    }
    let mut refusal = None;
    if !kudo_ran_it {
        if earlier != key(&uid) {
            let mut status = resource.live["status"].clone();
            status["trigger"] = key(&uid).into();
            resource.set_status(status).await?;
        }
        match engine.submit(Request::trigger(id, plan).key(key(&uid))).await {
            Ok(receipt) if receipt.outcome().is_none() => {
                return Ok(Execution { trigger: Some(key(&uid)), refusal });
            }
            Ok(_) => {}
            Err(Error::Refused(refused)) => refusal = Some(refused),
            Err(error) => return Err(error),
        }
    }
    // A name that is refused stays, as any refused change does. One that has run is cleared before
    // the status says so, so that whoever waits for that can ask again at once.
    if refusal.is_none() {
        resource.patch(json!({"spec": {"planExecution": null}})).await?;
    }
    Ok(Execution { trigger: refusal.as_ref().map(|_| key(&uid)), refusal })
}

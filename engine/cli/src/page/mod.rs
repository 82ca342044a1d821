//! What the web view asks, and what the process that holds the state answers.
//!
//! The page and these answers change together, so they are no promise. No answer has an object's content or a
//! parameter's value: of a change, only the names of the fields are given.

mod actions;
mod fields;
mod instance;
mod list;

use phaseline::InstanceId;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use self::actions::{Action, ConfirmedAction};
pub use self::list::Search;
use crate::board::Board;
use crate::failure::Failure;

#[derive(Serialize, Deserialize)]
pub enum Question {
    List(Search),
    /// The approvals and proposals that wait.
    Decisions,
    Instance(InstanceId),
    /// That of the run with this number.
    Timeline(InstanceId, u64),
    /// One word for the health of all the instance's objects.
    Health(InstanceId),
    /// Each object's health and drift.
    Objects(InstanceId),
    /// What an action would change.
    Preview(Action),
    Act(ConfirmedAction),
}

pub async fn answer(board: &Board, question: Question) -> Result<Value, Failure> {
    let engine = &board.engine;
    Ok(match question {
        Question::List(search) => {
            let mut list = list::instances(&*board.rows().await?, &search);
            list["unreadable"] = board.unreadable().into();
            list
        }
        Question::Decisions => list::decisions(&*board.rows().await?),
        Question::Instance(id) => instance::whole(engine, &id).await?,
        Question::Timeline(id, run) => {
            json!(engine.timelines(&id).await?.iter().find(|timeline| timeline.run.id == run))
        }
        Question::Health(id) => {
            let _turn = board.costly_questions.acquire().await;
            instance::health(engine, &id).await?
        }
        Question::Objects(id) => {
            let _turn = board.costly_questions.acquire().await;
            instance::objects(engine, &id).await?
        }
        Question::Preview(action) => {
            let _turn = board.costly_questions.acquire().await;
            actions::preview(engine, &action).await?
        }
        Question::Act(act) => actions::carry_out(engine, act).await?,
    })
}

//! Judges how one schedule advances from commit to commit. It works slots out by division, and knows no cron.

use serde_json::{Value, json};

use crate::records::{list, number};

pub const MINUTE: u64 = 60_000;

#[derive(Default)]
pub struct Slots {
    plan: &'static str,
    /// A slot comes at each multiple of this many minutes.
    pub period: u64,
    pub runs: u64,
    last: Option<u64>,
}

/// What a commit has done with a slot.
#[derive(PartialEq)]
pub enum Taken {
    None,
    Run,
    Merged,
}

impl Slots {
    pub fn new(plan: &'static str, period: u64) -> Self {
        Self { plan, period, runs: 0, last: None }
    }

    /// `before` and `head` are the instance's record. `is_now` tells whether the clock may have shown a time.
    pub fn check(
        &mut self,
        before: &Value,
        head: &Value,
        is_now: impl Fn(u64) -> bool,
    ) -> Result<Taken, String> {
        let is_new =
            |it: &&Value| it["cause"] == "schedule" && number(&it["id"]) >= number(&before["nextObligation"]);
        let new_runs = list(&head["obligations"]).iter().filter(is_new).count();
        let Some(until) = head["cursors"][self.plan]["until"].as_u64() else {
            self.last = None;
            return if new_runs == 0 { Ok(Taken::None) } else { Err("a slot runs with no schedule".into()) };
        };
        let slot = until / (self.period * MINUTE);
        let Some(last) = self.last.replace(slot) else { return Ok(Taken::None) };
        let has_the_plan =
            |head: &Value| list(&head["obligations"]).iter().any(|it| it["work"]["plan"] == self.plan);
        let is_queued =
            |it: &&Value| it["cause"] == "schedule" && it["progress"]["queued"] == json!({"parked": null});
        if slot < last {
            return Err(format!("the schedule goes back from slot {last} to slot {slot}"));
        } else if slot > last && !is_now(until) {
            return Err(format!("slot {slot} is taken before it has come"));
        } else if list(&head["obligations"]).iter().filter(is_queued).count() > 1 {
            return Err(format!("slot {slot} is queued beside an earlier one"));
        }
        match new_runs {
            0 if slot == last => Ok(Taken::None),
            0 if has_the_plan(before) || has_the_plan(head) => Ok(Taken::Merged),
            0 => Err(format!("slot {slot} is passed over")),
            1 if slot > last => {
                self.runs += 1;
                Ok(Taken::Run)
            }
            _ => Err(format!("slot {slot} runs twice")),
        }
    }
}

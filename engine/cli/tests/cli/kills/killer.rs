//! Sees a request through while it kills the processes that work on it, and counts the kills.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::moments::{Moments, WAITS_FOR_APPROVAL, spare};
use super::progress::{Completed, Transition};
use super::site::Site;
use crate::user::Ran;

const KILLED: i32 = -1;

/// What goes on with a request that is in the store. One that is not is always made again.
#[derive(Clone, Copy)]
pub enum GoOn {
    /// For a command that would make a second request if it were repeated.
    Resume,
    SameCommand,
    Either,
}

/// How the work on a request must end.
#[derive(Clone, Copy, PartialEq)]
pub enum End {
    Success,
    /// A plan fails, and the command exits with this status.
    Failure(i32),
    /// The plan waits for an approval.
    Approval,
}

#[derive(Default)]
struct Counts {
    rounds: u32,
    requests: u32,
    kills: u32,
    hits: u32,
    /// The kills that came while a store of format 1 was being opened.
    while_opening: u32,
}

pub struct Killer {
    workload: String,
    hits_needed: u32,
    pub moments: Moments,
    counts: Counts,
    /// It covers one round, since an instance that is installed again numbers its runs anew.
    completed: Completed,
    /// All that the processes of this round have said. It is printed if the test fails.
    log: String,
}

impl Killer {
    pub fn new(workload: &str, site: &Site) -> Self {
        let (cluster, default_hits, moments) = if site.is_simulated() {
            ("the simulation", 3, Moments::SIMULATION)
        } else {
            ("a real cluster", 2, Moments::REAL_CLUSTER)
        };
        Self {
            workload: format!("{workload} on {cluster}"),
            hits_needed: std::env::var("HITS").map_or(default_hits, |hits| hits.parse().unwrap()),
            moments,
            counts: Counts::default(),
            completed: Completed::default(),
            log: String::new(),
        }
    }

    /// Gives the number of the next round, from 1. Once there are enough hits, it prints the counts instead.
    pub fn next_round(&mut self) -> Option<u32> {
        let Counts { rounds, requests, kills, hits, while_opening } = self.counts;
        if hits >= self.hits_needed {
            let mut counts = format!("{rounds} rounds, {requests} requests, {kills} kills, {hits} hits");
            if while_opening > 0 {
                counts += &format!(", {while_opening} kills while the store was being opened");
            }
            println!("{}: {counts}", self.workload);
            return None;
        }
        assert!(rounds < 50 + 10 * hits, "the kills miss the plans");
        self.completed = Completed::default();
        self.log.clear();
        self.counts.rounds += 1;
        Some(self.counts.rounds)
    }

    /// Makes a request, and returns once a process has brought it to its end.
    pub fn see_through(&mut self, site: &Site, command: &str, go_on: GoOn, end: End) {
        self.counts.requests += 1;
        let start = Instant::now();
        let before = requests_in(&site.look());
        let kills_before = self.counts.kills;
        let mut line = command;
        loop {
            assert!(start.elapsed() < Duration::from_secs(300), "`{command}` never ends");
            let process = site.start(line);
            // Once there are enough hits, one kill for each remaining request of the round will do.
            let ran = if self.counts.hits >= self.hits_needed && self.counts.kills > kills_before {
                spare(process)
            } else if fastrand::u8(..6) == 0 {
                self.moments.kill_early(process)
            } else {
                self.moments.kill_at_work(process)
            };
            let statuses = self.examine(site, line, &ran);
            if ran.err.contains(WAITS_FOR_APPROVAL) && end == End::Approval {
                return;
            }
            if ran.status != KILLED {
                return assert_ends_as(end, line, &ran);
            }
            let is_stored = requests_in(&statuses) != before;
            let prefers_resume = match go_on {
                GoOn::Resume => true,
                GoOn::SameCommand => false,
                GoOn::Either => fastrand::bool(),
            };
            line = if is_stored && prefers_resume { "resume" } else { command };
        }
    }

    /// Kills the first `resume` on a store of format 1 before it reports any progress, or tries to.
    pub fn kill_while_opening(&mut self, site: &Site) {
        let ran = self.moments.kill_early(site.start("resume"));
        if ran.status == KILLED && transitions(&ran).is_empty() && site.store_has_been_taken() {
            self.counts.while_opening += 1;
        }
        self.examine(site, "resume", &ran);
    }

    /// Checks what a process has reported against the store and the earlier reports, and counts its kill.
    /// Gives the instances' statuses.
    fn examine(&mut self, site: &Site, line: &str, ran: &Ran) -> Vec<Value> {
        self.log += &format!("$ {line}\n{}exit status {}\n", ran.err, ran.status);
        let statuses = site.look();
        let transitions = transitions(ran);
        for transition in &transitions {
            self.completed.check_and_note(transition);
            assert!(transition.is_stored_in(&statuses), "it was acknowledged, and is lost: {transition:?}");
        }
        // The kill of a command that only waits for an approval is not a random one.
        if ran.status == KILLED && !ran.err.contains(WAITS_FOR_APPROVAL) {
            site.journal.allow_a_repeated_command();
            self.counts.kills += 1;
            self.counts.hits += u32::from(transitions.iter().any(|it| it.is_unfinished_in(&statuses)));
        }
        statuses
    }
}

impl Drop for Killer {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("Round {} of {}:\n{}", self.counts.rounds, self.workload, self.log);
        }
    }
}

fn transitions(ran: &Ran) -> Vec<Transition> {
    ran.err.lines().filter_map(Transition::parse).collect()
}

/// The parts of the statuses of which every accepted request changes at least one.
fn requests_in(statuses: &[Value]) -> Vec<Value> {
    let parts = |it: &Value| {
        json!([it["uid"], it["revision"], it["run"]["id"], it["queued"], it["uninstalling"], it["approvals"]])
    };
    statuses.iter().map(parts).collect()
}

fn assert_ends_as(end: End, line: &str, ran: &Ran) {
    let is_right = match end {
        End::Success => ran.status == 0,
        // The failure may have been stored before the last kill, which leaves `resume` nothing to run.
        End::Failure(_) if line == "resume" => ran.status == if transitions(ran).is_empty() { 0 } else { 1 },
        End::Failure(status) => ran.status == status,
        End::Approval => false,
    };
    assert!(is_right, "`{line}` exited with {}:\n{}{}", ran.status, ran.out, ran.err);
}

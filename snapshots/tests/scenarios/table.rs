//! What every event does in every state, asked of the pure machines themselves.

use std::fmt::Write;
use std::sync::Arc;

use phaseline_plans::compile::{AnyKind, compile};
use phaseline_plans::run::retry::{Class, Failure};
use phaseline_plans::run::task::{Question, STOPPING, TaskState};
use phaseline_plans::run::{Effect, Ending, Event, Part, Report, Run, RunState, Ticket};
use phaseline_plans::spec::{Spec, Tree};
use phaseline_plans::time::Time;

use crate::draft::{Draft, draft};
use crate::snapshot;

pub fn tree(package: Draft) -> Arc<Tree> {
    Arc::new(Tree::leaf(Arc::new(compile(&package.build(), &AnyKind).unwrap())))
}

fn events(run: &Run) -> Vec<(&'static str, Event)> {
    let slot = run.plan.slots().next().unwrap();
    let step = run.plan.steps().next().unwrap();
    let round = run.header().round;
    let attempt = match run.task_state(slot) {
        TaskState::Running { attempt, .. }
        | TaskState::Awaiting { attempt, .. }
        | TaskState::Retrying { attempt, .. } => *attempt,
        TaskState::Stopping { .. } => STOPPING,
        _ => 1,
    };
    let ticket = Ticket { run: 1, round, slot, attempt };
    let failed = |class| {
        Event::Task(
            ticket,
            Report::Failed(Failure { class, cause: "why".into(), retry_after: None, is_fresh: false }),
        )
    };
    let question = Question { signal: "go".into(), message: String::new(), reason: "why".into() };
    vec![
        ("start", Event::Start),
        ("written", Event::Task(ticket, Report::Written)),
        ("waiting", Event::Task(ticket, Report::Waiting("why".into()))),
        ("awaiting", Event::Task(ticket, Report::Awaiting(question))),
        ("done", Event::Task(ticket, Report::Done)),
        ("outage", failed(Class::Outage)),
        ("may clear", failed(Class::MayClear)),
        ("fatal", failed(Class::Fatal)),
        ("woken", Event::Task(ticket, Report::Woken)),
        ("deadline", Event::Deadline { run: 1, round, step }),
        ("cancel", Event::Halt(Ending::Cancelled)),
        ("supersede", Event::Halt(Ending::Superseded)),
        ("stopped", Event::Task(ticket, Report::Stopped)),
        ("resume", Event::Resume),
        ("done, of another attempt", Event::Task(Ticket { attempt: 9, ..ticket }, Report::Done)),
        ("done, of another round", Event::Task(Ticket { round: 9, ..ticket }, Report::Done)),
        ("done, of another run", Event::Task(Ticket { run: 9, ..ticket }, Report::Done)),
        ("deadline, of another round", Event::Deadline { run: 1, round: 9, step }),
    ]
}

fn describe(run: &Run) -> String {
    let variant = |debug: String| debug.split([' ', '(']).next().unwrap().to_owned();
    let plan = match &run.header().state {
        RunState::Stopping(ending) => format!("Stopping({})", variant(format!("{ending:?}"))),
        RunState::Finished { ending, .. } => format!("Finished({})", variant(format!("{ending:?}"))),
        state => format!("{state:?}"),
    };
    let task = match run.task_state(run.plan.slots().next().unwrap()) {
        TaskState::Running { attempt, reason, .. } => {
            format!("Running({attempt}{})", if reason.is_some() { ", waits" } else { "" })
        }
        TaskState::Stopping { reason: Some(_), .. } => "Stopping(waits)".into(),
        state => variant(format!("{state:?}")),
    };
    let phase = Part::Phase(run.plan.phases().next().unwrap());
    let step = Part::Step(run.plan.steps().next().unwrap());
    format!("{plan} / {} / {} / {task}", run.status(phase), run.status(step))
}

/// Explores from the first state until no event leads anywhere new, so no state can be left out.
#[test]
fn state_by_event() {
    let plan =
        "phases: [{name: p, steps: [{name: s, timeout: 1m, retry: {maxAttempts: 2}, tasks: [nothing]}]}]";
    let spec = Spec::next(
        &phaseline::InstanceId::new("n", "i"),
        None,
        tree(draft("app", "1.0.0").plan_as("deploy", plan)),
        &Default::default(),
    );
    let spec = Arc::new(spec.unwrap());
    let mut runs = vec![Run::new(1, spec.clone(), spec.operator().plans["deploy"].clone(), 0, Time(0))];
    let mut table =
        "One task, in a step with a timeout and two attempts. States are plan / phase / step / task.\n"
            .to_owned();
    let mut next = 0;
    while let Some(run) = runs.get(next).cloned() {
        next += 1;
        writeln!(table, "\n{}", describe(&run)).unwrap();
        let mut ignored = Vec::new();
        for (name, event) in events(&run) {
            let mut after = run.clone();
            let output = after.on(event, Time(0), &mut |_, _| Ok(true));
            if output.changed.is_empty() && output.effects.is_empty() {
                assert_eq!(describe(&after), describe(&run));
                ignored.push(name);
                continue;
            }
            let effects = output.effects.iter().map(|effect| match effect {
                Effect::Run(_) => "  +run",
                Effect::Suspend(_) => "  +suspend",
                Effect::Stop { .. } => "  +stop",
                Effect::Alarm { .. } => "  +alarm",
            });
            writeln!(table, "  {name:10} -> {}{}", describe(&after), effects.collect::<String>()).unwrap();
            if runs.iter().all(|known| describe(known) != describe(&after)) {
                runs.push(after);
            }
        }
        let stale = ignored.extract_if(.., |name| name.contains("another")).count();
        assert_eq!(stale, 4, "a stale event has changed {}", describe(&run));
        writeln!(table, "  ignored: {}, and all that is stale", ignored.join(", ")).unwrap();
    }
    snapshot("state_by_event", &table);
}

//! KUDO's status tree, with the state, wait reasons, attempts and children added.

use console::{Color, Style};
use phaseline::status::{
    InstanceStatus, PhaseStatus, PlanOutline, RunStatus, StatusTree, StepStatus, Timestamp,
};
use phaseline::{State, Status};

use super::text::{clean, count};
use super::unattended;

const MOST_ITEMS_IN_FULL: usize = 12;

struct Node {
    label: String,
    children: Vec<Node>,
    /// Nothing is happening here, so it is the first to go when room is short.
    is_quiet: bool,
}

/// Colours are on or off for each stream.
#[derive(Clone, Copy)]
pub struct Painter(fn(Style) -> Style);

/// To the second, in UTC.
pub fn time(at: Timestamp) -> String {
    at.to_string().replace('T', " ").chars().take(19).collect()
}

impl Painter {
    pub const STDOUT: Self = Self(Style::for_stdout);
    pub const STDERR: Self = Self(Style::for_stderr);

    pub fn status(self, tree: &StatusTree) -> String {
        let status = &tree.status;
        let mut lines = vec![
            format!("Plan(s) for {:?} in namespace {:?}:", status.instance, status.namespace),
            ".".into(),
        ];
        branches(&[self.instance(tree, true)], "", false, &mut lines);
        lines.push(self.state(status));
        lines.extend(notes(tree, &|_| true));
        lines.extend(unattended::next_times(status));
        lines.extend(
            status
                .run
                .iter()
                .flat_map(|run| &run.warnings)
                .map(|warning| format!("Warning: {}", clean(warning))),
        );
        lines.join("\n") + "\n"
    }

    fn state(self, status: &InstanceStatus) -> String {
        let style = match status.state {
            State::Converged => Style::new().fg(Color::Green),
            State::Failed => Style::new().fg(Color::Red).bold(),
            _ => Style::new().fg(Color::Cyan),
        };
        let line = format!("State: {}, revision {}", self.0(style).apply_to(status.state), status.revision);
        match status.converged_revision {
            Some(converged) if converged != status.revision => {
                format!("{line} (revision {converged} converged last)")
            }
            _ => line,
        }
    }

    /// The latest runs alone, in at most `room` lines.
    pub fn progress(self, trees: &[StatusTree], room: usize) -> Vec<String> {
        let draw = |hides_quiet_nodes| {
            let mut lines = Vec::new();
            for node in trees.iter().map(|tree| self.instance(tree, false)) {
                lines.push(node.label);
                branches(&node.children, "", hides_quiet_nodes, &mut lines);
            }
            lines
        };
        let mut lines = draw(false);
        if lines.len() > room {
            lines = draw(true);
            lines.truncate(room);
        }
        lines
    }

    fn instance(self, tree: &StatusTree, all_plans: bool) -> Node {
        let status = &tree.status;
        let run = status.run.as_ref();
        let version =
            [&status.operator].into_iter().chain(&status.app_version).chain([&status.operator_version]);
        let version = version.map(String::as_str).collect::<Vec<_>>().join("-");
        let label = clean(&format!(
            "{} (Operator-Version: \"{version}\" Active-Plan: \"{}\")",
            status.instance,
            run.map_or("", |run| &run.plan)
        ));

        let idle = tree.plans.iter().filter(|plan| all_plans && run.is_none_or(|run| run.plan != plan.name));
        let idle = idle.map(|plan| (&plan.name, self.idle_plan(plan, tree)));
        let mut plans: Vec<_> = idle.chain(run.map(|run| (&run.plan, self.run(run, tree)))).collect();
        plans.sort_by_key(|(name, _)| *name);
        let steps = || run.iter().flat_map(|run| &run.phases).flat_map(|phase| &phase.steps);
        let elsewhere = tree
            .children
            .iter()
            .filter(|child| !steps().any(|step| waits_for(step, child)) && (all_plans || !is_quiet(child)));
        let children = plans
            .into_iter()
            .map(|(_, node)| node)
            .chain(elsewhere.map(|child| self.instance(child, false)))
            .collect();
        Node { label, children, is_quiet: is_quiet(tree) }
    }

    /// A plan other than the latest run's. One that stands failed must not look as if it never ran.
    fn idle_plan(self, plan: &PlanOutline, tree: &StatusTree) -> Node {
        match tree.status.failures.iter().find(|failure| failure.plan == plan.name) {
            Some(failure) => self.group("Plan", &plan.name, &plan.strategy, failure.status, Vec::new()),
            None => self.group(
                "Plan",
                &plan.name,
                &plan.strategy,
                Status::NeverRun,
                self.phases(&plan.phases, tree),
            ),
        }
    }

    fn run(self, run: &RunStatus, tree: &StatusTree) -> Node {
        let mut node =
            self.group("Plan", &run.plan, &run.strategy, run.status, self.phases(&run.phases, tree));
        node.label += &format!(", last updated {}", time(run.updated_at));
        node
    }

    fn phases(self, phases: &[PhaseStatus], tree: &StatusTree) -> Vec<Node> {
        phases
            .iter()
            .map(|phase| {
                self.group("Phase", &phase.name, &phase.strategy, phase.status, self.steps(phase, tree))
            })
            .collect()
    }

    /// In a long loop, one line stands for each stretch of items in which nothing is happening.
    fn steps(self, phase: &PhaseStatus, tree: &StatusTree) -> Vec<Node> {
        let items: Vec<_> = phase.steps.chunk_by(|one, next| one.index == next.index).collect();
        if items.len() <= MOST_ITEMS_IN_FULL {
            return phase.steps.iter().map(|step| self.step(step, tree)).collect();
        }
        let mut nodes = Vec::new();
        for stretch in items.chunk_by(|one, next| resting_status(one) == resting_status(next)) {
            match resting_status(stretch[0]) {
                Some(status) => {
                    let label = format!("{} {}", count(stretch.len(), "item"), self.badge(status));
                    nodes.push(Node { label, children: Vec::new(), is_quiet: false });
                }
                None => nodes.extend(stretch.iter().copied().flatten().map(|step| self.step(step, tree))),
            }
        }
        nodes
    }

    fn group(self, kind: &str, name: &str, strategy: &str, status: Status, children: Vec<Node>) -> Node {
        Node {
            label: format!("{kind} {} ({strategy} strategy) {}", clean(name), self.badge(status)),
            children,
            is_quiet: is_at_rest(status),
        }
    }

    fn step(self, step: &StepStatus, tree: &StatusTree) -> Node {
        let mut label = format!("Step {} {}", clean(&step.label()), self.badge(step.status));
        let remarks = remarks(step);
        if !remarks.is_empty() {
            label += &format!(" ({})", clean(&remarks.join("; ")));
        }
        if step.attempts > 1 {
            label += &format!(", {} attempts", step.attempts);
        }
        let children = tree
            .children
            .iter()
            .filter(|child| waits_for(step, child))
            .map(|child| self.instance(child, false));
        Node { label, children: children.collect(), is_quiet: is_at_rest(step.status) }
    }

    fn badge(self, status: Status) -> String {
        let style = match status {
            Status::Complete => Style::new().fg(Color::Green),
            Status::InProgress => Style::new().fg(Color::Cyan),
            Status::Error | Status::Cancelled => Style::new().fg(Color::Yellow),
            Status::FatalError => Style::new().fg(Color::Red).bold(),
            _ => Style::new().dim(),
        };
        let text = if status == Status::NeverRun { "[NOT ACTIVE]".into() } else { format!("[{status}]") };
        self.0(style).apply_to(text).to_string()
    }
}

/// The step's own message, and what its completed tasks say, such as `reused from run 3`.
fn remarks(step: &StepStatus) -> Vec<String> {
    let mut remarks = Vec::from_iter(step.message.clone());
    for task in step.tasks.iter().filter(|task| task.status == Status::Complete) {
        match &task.message {
            Some(message) if step.message.as_ref() == Some(message) => {}
            Some(message) if step.tasks.len() == 1 => remarks.push(message.clone()),
            Some(message) => remarks.push(format!("{}: {message}", task.name)),
            None => {}
        }
    }
    remarks
}

fn is_at_rest(status: Status) -> bool {
    matches!(status, Status::NeverRun | Status::Pending | Status::Complete | Status::Skipped)
}

/// What the steps of one item of a loop come to, if all are over or none has begun.
fn resting_status(steps: &[StepStatus]) -> Option<Status> {
    if steps.iter().all(|step| matches!(step.status, Status::Complete | Status::Skipped)) {
        Some(Status::Complete)
    } else {
        steps.iter().all(|step| step.status == Status::Pending).then_some(Status::Pending)
    }
}

fn is_quiet(tree: &StatusTree) -> bool {
    tree.status.run.as_ref().is_none_or(|run| is_at_rest(run.status))
}

fn waits_for(step: &StepStatus, child: &StatusTree) -> bool {
    let started = step.tasks.iter().filter(|task| !matches!(task.status, Status::NeverRun | Status::Pending));
    started.filter_map(|task| task.child.as_ref()).any(|name| *name == child.status.instance)
}

fn branches(nodes: &[Node], indent: &str, hides_quiet_nodes: bool, lines: &mut Vec<String>) {
    let shown: Vec<_> = nodes.iter().filter(|node| !(hides_quiet_nodes && node.is_quiet)).collect();
    for (index, node) in shown.iter().enumerate() {
        let (twig, below) =
            if index + 1 == shown.len() { ("└── ", "    ") } else { ("├── ", "│   ") };
        lines.push(format!("{indent}{twig}{}", node.label));
        branches(&node.children, &format!("{indent}{below}"), hides_quiet_nodes, lines);
    }
}

pub fn has_leftovers(tree: &StatusTree) -> bool {
    !tree.status.leftover_objects.is_empty()
        || !tree.status.leftover_children.is_empty()
        || tree.children.iter().any(has_leftovers)
}

/// A line for each plan that stands failed, whatever has run since.
pub fn failures(status: &InstanceStatus) -> impl Iterator<Item = String> {
    status.failures.iter().map(|failure| {
        let cause = failure.message.as_ref().map_or(String::new(), |message| format!(" ({message})"));
        clean(&format!("Failed in {}: plan {} {}{cause}", status.instance, failure.plan, failure.status))
    })
}

/// What the tree of plans does not show, for every instance in it. A status names a rollback until the next
/// change, so `tells_of_rollback` says for which instances that is worth a line.
pub fn notes(tree: &StatusTree, tells_of_rollback: &dyn Fn(&InstanceStatus) -> bool) -> Vec<String> {
    let status = &tree.status;
    let leftovers = status
        .leftover_objects
        .iter()
        .map(ToString::to_string)
        .chain(status.leftover_children.iter().map(|name| format!("child {name}")));
    let is_running = |plan: &String| {
        let run = status.run.as_ref();
        run.is_some_and(|run| run.plan == *plan && matches!(run.status, Status::Pending | Status::InProgress))
    };
    let lists = [
        (
            "Waiting for approval",
            status.approvals.iter().map(|it| format!("{}/{}/{}", it.plan, it.phase, it.step)).collect(),
        ),
        ("Owed", status.owed.iter().filter(|plan| !is_running(plan)).cloned().collect()),
        ("Versions to come", status.pending_versions.clone()),
        ("Queued", status.queued.clone()),
        ("Waiting for a window", status.window.iter().flat_map(|window| window.waiting.clone()).collect()),
        ("Left over", leftovers.collect()),
    ];
    let own = lists
        .into_iter()
        .filter(|(_, items)| !items.is_empty())
        .map(|(what, items)| clean(&format!("{what} in {}: {}", status.instance, items.join(", "))));
    let rollback = status.rolled_back.iter().filter(|_| tells_of_rollback(status)).map(|rollback| {
        let cause = rollback
            .failure
            .as_ref()
            .map_or(String::new(), |it| format!(", in which plan {} did not complete", it.plan));
        clean(&format!(
            "Rollback in {}: to revision {} from revision {}{cause}",
            status.instance, rollback.to, rollback.from
        ))
    });
    failures(status)
        .chain(rollback)
        .chain(own)
        .chain(unattended::drift(status))
        .chain(tree.children.iter().flat_map(|child| notes(child, tells_of_rollback)))
        .collect()
}

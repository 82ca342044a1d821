//! A scenario that is written in YAML, for `phaseline package test`. Its file has the `steps`, and last of
//! all the transcript that is `expected`.

mod steps;

use std::path::Path;
use std::time::Duration;

use phaseline::{Problem, Request};
use phaseline_plans::yaml::{self, Content};

use self::steps::{Reader, Step};
use crate::scenario::Scenario;

const EXPECTED: &str = "expected";

pub struct Story {
    steps: Vec<Step>,
    is_brief: bool,
    text_before_expected: String,
    pub expected: String,
}

impl Story {
    /// `package` is the folder that requests name unless they say otherwise.
    pub fn parse(file: &str, text: &str, package: &Path, catalogs: &[String]) -> Result<Self, Problem> {
        let reader = Reader { file, package, catalogs };
        let root = yaml::parse(text).map_err(|error| error.in_file(file))?;
        reader.only(&root, &["steps", "brief", EXPECTED])?;
        let steps: Vec<_> =
            reader.list(&root, "steps")?.iter().map(|step| reader.step(step)).collect::<Result<_, _>>()?;
        let entries = if let Content::Map(entries) = &root.content { &entries[..] } else { &[] };
        let expected = entries.iter().find(|entry| entry.key == EXPECTED);
        if steps.is_empty()
            || expected
                .is_some_and(|it| entries.iter().any(|other| other.key != EXPECTED && other.line >= it.line))
        {
            return Err(reader
                .fault(&root, "a scenario has `steps`, and last of all, on a line of its own, `expected`"));
        }
        let lines = text
            .lines()
            .take(expected.map_or(usize::MAX, |entry| entry.line - 1))
            .take_while(|line| *line != "...");
        Ok(Self {
            steps,
            is_brief: reader.flag(&root, "brief", false)?,
            text_before_expected: lines.map(|line| format!("{line}\n")).collect(),
            expected: reader.field(&root, EXPECTED)?.map_or(String::new(), tidy),
        })
    }

    /// Gives the transcript. Run it on a paused clock.
    pub async fn tell(&self) -> String {
        let mut scenario = Scenario::simulated().await;
        scenario.be_patient_for(Duration::from_secs(6 * 3600));
        for step in &self.steps {
            match step {
                Step::Request { heading, request, waits: true } => {
                    scenario.run(heading, Request::clone(request)).await
                }
                Step::Request { heading, request, waits: false } => {
                    scenario.submit(heading, Request::clone(request)).await
                }
                Step::Faults(script) => scenario.script(script),
                Step::Until(text) => scenario.until(text).await,
                Step::Sleep(duration) => tokio::time::sleep(*duration).await,
                Step::Crash(downtime) => scenario.crash(*downtime).await,
                Step::Settle => scenario.settle().await,
                Step::Outputs(instance) => scenario.note_outputs(instance).await,
                Step::Edit { object, patch } => scenario.edit(object, patch).await,
                Step::Show { instance, kind, name, field } => {
                    let objects = scenario.engine().objects(instance).await.unwrap_or_default();
                    let live =
                        match objects.iter().find(|object| (&object.kind, &object.name) == (kind, name)) {
                            Some(object) => scenario.cluster().get(object).await.ok().flatten(),
                            None => None,
                        };
                    scenario.note(match live {
                        Some(live) => {
                            format!("{kind} {name} has {field} {}", live.pointer(field).unwrap_or_default())
                        }
                        None => format!("there is no {kind} {name}"),
                    });
                }
            }
        }
        tidy(&if self.is_brief { scenario.brief() } else { scenario.transcript() })
    }

    /// The file with another `expected`. All before it stays as it was written, comments included.
    pub fn expecting(&self, transcript: &str) -> String {
        let indented: String =
            transcript.lines().map(|line| format!("  {line}").trim_end().to_owned() + "\n").collect();
        format!(
            "{}{EXPECTED}: |{}\n{indented}",
            self.text_before_expected,
            if transcript.starts_with(' ') { "2" } else { "" }
        )
    }
}

/// As a block of YAML can hold it, and as an editor would leave it.
fn tidy(transcript: &str) -> String {
    let printable = |line: &str| {
        line.trim_end()
            .replace(|c: char| c.is_control() || "\u{2028}\u{2029}\u{feff}".contains(c), "\u{fffd}")
            + "\n"
    };
    transcript.trim_end().lines().map(printable).collect()
}

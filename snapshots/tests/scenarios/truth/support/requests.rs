//! Requests whose ending is asserted, and written down.

use std::time::Duration;

use phaseline::{Error, Receipt, RefusalKind, Request};
use phaseline_snapshots::Scenario;
use tokio::time::timeout;

use crate::draft::Draft;

/// It is longer than any step's timeout in these stories.
const PATIENCE: Duration = Duration::from_secs(180);

/// How a request that was admitted ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Done,
    /// Its plans completed, after a later change had replaced what it asked for.
    Superseded,
    Failed,
    Cancelled,
    Held,
    /// The instance no longer remembers the request.
    Unknown,
}

/// Submits a request under a heading, and does not wait for it.
pub async fn ask(s: &Scenario, heading: &str, request: Request) -> Receipt {
    s.heading(heading);
    s.engine().submit(request).await.unwrap_or_else(|error| panic!("refused: {error}\n{}", s.brief()))
}

/// Waits for a request, and writes down how it ended.
pub async fn ending(s: &Scenario, receipt: Receipt) -> Ending {
    let request = format!("{} [{}]", receipt.instance().name, receipt.plans().join(", "));
    let Ok(outcome) = timeout(PATIENCE, receipt.wait()).await else {
        panic!("{request} never ends\n{}", s.brief());
    };
    let (ending, words) = match outcome {
        Ok(completion) if completion.superseded => {
            (Ending::Superseded, "is replaced by a later change".into())
        }
        Ok(completion) => {
            let kept: String = completion.kept.iter().map(|object| format!("; kept {object}")).collect();
            (Ending::Done, format!("is done{kept}"))
        }
        Err(Error::Failed { plan, .. }) => (Ending::Failed, format!("fails in {plan}")),
        Err(Error::Cancelled { plan, .. }) => (Ending::Cancelled, format!("is cancelled in {plan}")),
        Err(Error::Held { plan, .. }) => (Ending::Held, format!("is held behind {plan}")),
        Err(Error::Unknown) => (Ending::Unknown, "is no longer remembered".into()),
        Err(error) => panic!("{request}: {error}\n{}", s.brief()),
    };
    s.note(format!("{request} {words}"));
    ending
}

pub async fn assert_ends(s: &Scenario, receipt: Receipt, expected: Ending) {
    assert_eq!(ending(s, receipt).await, expected, "\n{}", s.brief());
}

/// Submits a request, asserts how it ends, and waits until the engine is idle.
pub async fn expect(s: &mut Scenario, heading: &str, request: Request, expected: Ending) {
    let receipt = ask(s, heading, request).await;
    assert_ends(s, receipt, expected).await;
    s.settle().await;
}

pub async fn succeed(s: &mut Scenario, heading: &str, request: Request) {
    expect(s, heading, request, Ending::Done).await;
}

/// Asserts that a request is refused, and gives the message.
pub async fn refuse(s: &Scenario, heading: &str, request: Request, expected: RefusalKind) -> String {
    s.heading(heading);
    match s.engine().submit(request).await {
        Err(Error::Refused(refusal)) if refusal.kind == expected => {
            s.note(format!("refused as {expected:?}"));
            refusal.message
        }
        other => panic!("expected a refusal as {expected:?}, and got {other:?}\n{}", s.brief()),
    }
}

/// An install that adopts the instance's objects, and then runs `deploy` over them.
pub fn adopt(s: &Scenario, name: &str, package: Draft) -> Request {
    Request::install(s.id(name), package).adopt(true).redeploy(true)
}

//! Queries with filters and pages.

use phaseline_plans::instance::State;
use phaseline_plans::names::InstanceId;
use phaseline_plans::run::Status;
use phaseline_store::Table;
use serde::{Deserialize, Serialize};

use crate::api::describe::status;
use crate::api::engine::Engine;
use crate::base::error::{Error, Refusal, RefusalKind};
use crate::base::status::{InstanceStatus, RunSummary};

/// Which instances or runs to give. The default is all of them, in one page. It deserializes from
/// the names of its methods, as in a URL's query.
///
/// ```
/// # use phaseline::{Engine, Filter, MemoryStore, State};
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), phaseline::Error> {
/// # let engine = Engine::builder(MemoryStore::new()).start().await?;
/// let mut filter = Filter::new().operator("kafka").state(State::Failed).limit(100);
/// loop {
///     let page = engine.list(&filter).await?;
///     page.items.iter().for_each(|failed| println!("{}", failed.instance));
///     let Some(next) = page.next else { break };
///     filter = filter.after(next);
/// }
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct Filter {
    namespace: Option<String>,
    operator: Option<String>,
    status: Option<Status>,
    state: Option<State>,
    after: Option<String>,
    limit: Option<usize>,
}

/// Part of an answer.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Page<T> {
    /// At most as many as the [limit](Filter::limit).
    pub items: Vec<T>,
    /// What to give [`Filter::after`] for the next page; `None` on the last.
    pub next: Option<String>,
}

impl Filter {
    /// One that lets everything through.
    pub fn new() -> Self {
        Self::default()
    }

    /// Only instances of this namespace.
    pub fn namespace(self, namespace: impl Into<String>) -> Self {
        Self { namespace: Some(namespace.into()), ..self }
    }

    /// Only instances of this package.
    pub fn operator(self, operator: impl Into<String>) -> Self {
        Self { operator: Some(operator.into()), ..self }
    }

    /// Only runs with this status, or instances whose latest run has it.
    pub fn status(self, status: Status) -> Self {
        Self { status: Some(status), ..self }
    }

    /// Only instances in this state, whatever ran last.
    pub fn state(self, state: State) -> Self {
        Self { state: Some(state), ..self }
    }

    /// Only what follows the page that gave this as its [`next`](Page::next).
    pub fn after(self, next: impl Into<String>) -> Self {
        Self { after: Some(next.into()), ..self }
    }

    /// At most this many, and no fewer than one.
    pub fn limit(self, limit: usize) -> Self {
        Self { limit: Some(limit), ..self }
    }

    fn passes(&self, instance: &InstanceStatus) -> bool {
        let latest = instance.run.as_ref().map_or(Status::NeverRun, |run| run.status);
        self.operator.as_ref().is_none_or(|operator| *operator == instance.operator)
            && self.status.is_none_or(|status| status == latest)
            && self.state.is_none_or(|state| state == instance.state)
    }

    fn size(&self) -> usize {
        self.limit.unwrap_or(usize::MAX).max(1)
    }

    fn cursor<T>(&self, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>, Refusal> {
        let unknown = || Refusal::new(RefusalKind::Other, "`after` is not the `next` of an earlier page");
        self.after.as_deref().map(|text| parse(text).ok_or_else(unknown)).transpose()
    }

    fn page<T>(&self, mut items: Vec<T>, cursor: impl Fn(&T) -> String) -> Page<T> {
        let has_more = items.len() > self.size();
        items.truncate(self.size());
        Page { next: if has_more { items.last().map(cursor) } else { None }, items }
    }
}

impl Engine {
    /// The instances that pass a filter, in order of `NAMESPACE/NAME`.
    pub async fn list(&self, filter: &Filter) -> Result<Page<InstanceStatus>, Error> {
        const AT_ONCE: usize = 256;
        let mut after = filter
            .cursor(|text| text.split_once('/').map(|(namespace, name)| InstanceId::new(namespace, name)))?;
        let repository = &self.scheduler.repository;
        let mut items = Vec::new();
        while items.len() <= filter.size() {
            let mut ids = repository
                .page(Table::Instance, filter.namespace.as_deref(), after.as_ref(), AT_ONCE)
                .await?;
            for id in &ids {
                let Some(instance) = self.scheduler.snapshot(id).await? else { continue };
                let found = status(&instance, self.scheduler.now());
                if filter.passes(&found) {
                    items.push(found);
                }
            }
            after = ids.pop();
            if after.is_none() {
                break;
            }
            tokio::task::yield_now().await;
        }
        Ok(filter.page(items, |last| format!("{}/{}", last.namespace, last.instance)))
    }

    /// The runs of an instance's [history](Self::history) that pass a filter, oldest first.
    pub async fn runs(&self, id: &InstanceId, filter: &Filter) -> Result<Page<RunSummary>, Error> {
        let after = filter.cursor(|text| text.parse().ok())?;
        let mut runs = self.history(id).await?;
        runs.retain(|run| Some(run.id) > after && filter.status.is_none_or(|status| status == run.status));
        Ok(filter.page(runs, |last| last.id.to_string()))
    }
}

//! Lets lists that differ only in a label's value share one request. A burst of installs lists one
//! kind for each instance, and the server does nearly as much work for one value as for fifty.
//!
//! A caller joins only a request that has not been sent yet. So its answer is never older than its call.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use phaseline::cluster::{ClusterError, Scope};
use serde_json::Value;
use tokio::sync::OnceCell;

use crate::sync::lock;

/// This many values keep the URL within what proxies accept.
const MOST_VALUES: usize = 50;
/// A request waits for the one before it, and gathers callers meanwhile, for this long at most.
const LONGEST_WAIT: Duration = Duration::from_millis(50);

type Listed = Result<Vec<Value>, ClusterError>;

/// The latest batch of each scope and label, for as long as a caller waits for it.
#[derive(Default)]
pub struct Lists(Mutex<BTreeMap<(Scope, String), Weak<Batch>>>);

/// The callers of one request.
#[derive(Default)]
struct Batch {
    members: Mutex<Members>,
    /// It is held while a request is under way. The batches of one scope and label share it.
    turn: Arc<tokio::sync::Mutex<()>>,
    answer: OnceCell<Listed>,
}

#[derive(Default)]
struct Members {
    values: BTreeSet<String>,
    is_closed: bool,
}

impl Lists {
    /// `request` lists the scope with a label selector. If the caller who makes the request goes away,
    /// another of its batch makes it again.
    pub async fn list<F: Future<Output = Listed>>(
        &self,
        scope: &Scope,
        (key, value): (&str, &str),
        request: impl FnOnce(String) -> F,
    ) -> Listed {
        // A value that the server refuses must not fail the lists of others.
        if !is_plain(value) {
            return request(format!("{key}={value}")).await;
        }
        let batch = self.join(scope, key, value);
        let send = || async {
            let _turn = tokio::time::timeout(LONGEST_WAIT, batch.turn.lock()).await;
            request(batch.close(key)).await
        };
        let objects = batch.answer.get_or_init(send).await.as_ref().map_err(ClusterError::clone)?;
        Ok(objects.iter().filter(|object| object["metadata"]["labels"][key] == value).cloned().collect())
    }

    fn join(&self, scope: &Scope, key: &str, value: &str) -> Arc<Batch> {
        let mut batches = lock(&self.0);
        batches.retain(|_, batch| batch.strong_count() > 0);
        let latest = batches.entry((scope.clone(), key.to_owned())).or_default();
        let turn = match latest.upgrade() {
            Some(batch) if batch.admit(value) => return batch,
            Some(batch) => batch.turn.clone(),
            None => Arc::default(),
        };
        let batch = Arc::new(Batch { turn, ..Batch::default() });
        batch.admit(value);
        *latest = Arc::downgrade(&batch);
        batch
    }
}

impl Batch {
    /// Adds a value, unless the batch is full or its request has been sent.
    fn admit(&self, value: &str) -> bool {
        let mut members = lock(&self.members);
        let has_room = !members.is_closed && members.values.len() < MOST_VALUES;
        if has_room {
            members.values.insert(value.to_owned());
        }
        has_room
    }

    /// Admits no more values, and gives the selector for those that it has.
    fn close(&self, key: &str) -> String {
        let mut members = lock(&self.members);
        members.is_closed = true;
        match &Vec::from_iter(members.values.iter().map(String::as_str))[..] {
            [value] => format!("{key}={value}"),
            values => format!("{key} in ({})", values.join(",")),
        }
    }
}

/// Whether the text is a label value that is made as an instance's name is.
fn is_plain(value: &str) -> bool {
    let has_plain_characters = value.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    has_plain_characters
        && (1..=63).contains(&value.len())
        && !value.starts_with('-')
        && !value.ends_with('-')
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;
    use phaseline::cluster::ClusterErrorKind;
    use serde_json::json;
    use tokio::time::{Instant, sleep, timeout};

    use super::*;

    const SOON: Duration = Duration::from_millis(10);
    const NEVER: Duration = Duration::from_secs(3600);

    /// It has one object for each of the values `a`, `b` and `c`, and fails a request for `broken`.
    #[derive(Default)]
    struct Server {
        lists: Lists,
        selectors: Mutex<Vec<String>>,
    }

    impl Server {
        /// Gives the label of each object that is listed. `delay` holds if this caller makes the request.
        async fn list(&self, value: &str, delay: Duration) -> Result<Vec<String>, ClusterError> {
            let request = async |selector: String| {
                lock(&self.selectors).push(selector.clone());
                sleep(delay).await;
                let words: Vec<_> = selector.split(['=', '(', ',', ')']).collect();
                if words.contains(&"broken") {
                    return Err(ClusterError::new(ClusterErrorKind::Outage, "down"));
                }
                let found = ["a", "b", "c"].into_iter().filter(|value| words.contains(value));
                Ok(found.map(|value| json!({"metadata": {"labels": {"of": value}}})).collect())
            };
            let scope = Scope::new("v1", "ConfigMap", Some("default"));
            let objects = self.lists.list(&scope, ("of", value), request).await?;
            Ok(objects.iter().map(|it| it["metadata"]["labels"]["of"].as_str().unwrap().to_owned()).collect())
        }

        fn selectors(&self) -> Vec<String> {
            lock(&self.selectors).clone()
        }
    }

    #[tokio::test(start_paused = true)]
    async fn callers_share_the_next_request_and_never_the_one_that_is_under_way() {
        let server = Server::default();
        let answers = join_all(["a", "a", "b", "none", "b"].map(|value| server.list(value, SOON))).await;
        let answers: Vec<_> = answers.into_iter().map(|answer| answer.unwrap().concat()).collect();
        assert_eq!(answers, ["a", "a", "b", "", "b"]);
        assert_eq!(server.selectors(), ["of=a", "of in (a,b,none)"]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_full_batch_leaves_the_rest_to_another() {
        let server = Server::default();
        let values: Vec<_> = (0..MOST_VALUES + 3).map(|number| format!("v{number}")).collect();
        join_all(values.iter().map(|value| server.list(value, SOON))).await;
        let sizes: Vec<_> = server.selectors().iter().map(|selector| selector.split(',').count()).collect();
        assert_eq!(sizes, [1, MOST_VALUES, 2]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_failure_reaches_every_caller_of_its_request_and_no_later_one() {
        let server = Server::default();
        let answers = join_all(["a", "b", "broken"].map(|value| server.list(value, SOON))).await;
        assert_eq!(Vec::from_iter(answers.iter().map(Result::is_ok)), [true, false, false]);
        assert_eq!(server.list("b", SOON).await.unwrap(), ["b"]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_value_that_is_no_plain_name_goes_alone() {
        let server = Server::default();
        join_all(["a", "b", "x,y", "", "c"].map(|value| server.list(value, SOON))).await;
        assert_eq!(server.selectors(), ["of=a", "of=x,y", "of=", "of in (b,c)"]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_request_that_hangs_delays_the_next_only_briefly() {
        let server = Server::default();
        let start = Instant::now();
        tokio::select! {
            biased;
            _ = server.list("a", NEVER) => panic!("the request that hangs has ended"),
            answer = server.list("b", SOON) => assert_eq!(answer.unwrap(), ["b"]),
        }
        assert_eq!(start.elapsed(), LONGEST_WAIT + SOON);
    }

    #[tokio::test(start_paused = true)]
    async fn another_caller_repeats_a_request_whose_maker_went_away() {
        let server = Server::default();
        let leaving = timeout(SOON * 2, server.list("b", NEVER));
        let (_, left, stayed) = futures::join!(server.list("a", SOON), leaving, server.list("c", SOON));
        assert!(left.is_err());
        assert_eq!(stayed.unwrap(), ["c"]);
        assert_eq!(server.selectors(), ["of=a", "of in (b,c)", "of in (b,c)"]);
    }
}

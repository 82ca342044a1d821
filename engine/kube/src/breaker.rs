//! A circuit breaker for calls to the API server. Each instance backs off by itself, but the retries of many add
//! up. While the server is gone, only one call in a while is let through to find out whether it is back.

use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use tokio::time::Instant;

use crate::errors::Fault;
use crate::sync::lock;

/// After this many calls in a row that did not reach the server, it is taken to be gone.
const OPENS_AFTER: u32 = 20;
const PROBE_EVERY: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Breaker(Mutex<Option<Outage>>);

struct Outage {
    /// How many in a row have had no answer.
    calls: u32,
    last: Fault,
    probed_at: Instant,
}

impl Breaker {
    /// While the server is gone, most calls get the last one's fault, and are not made.
    pub async fn call<T>(&self, call: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
        if let Some(outage) = self.outage().as_mut().filter(|outage| outage.calls >= OPENS_AFTER) {
            if outage.probed_at.elapsed() < PROBE_EVERY {
                return Err(outage.last.clone());
            }
            outage.probed_at = Instant::now();
        }
        let answer = call.await;
        let mut outage = self.outage();
        let (calls, probed_at) = outage.take().map_or((0, Instant::now()), |it| (it.calls, it.probed_at));
        if let Some(fault) = answer.as_ref().err().filter(|fault| fault.is_unanswered()) {
            *outage = Some(Outage { calls: calls.saturating_add(1), last: fault.clone(), probed_at });
        }
        answer
    }

    fn outage(&self) -> MutexGuard<'_, Option<Outage>> {
        lock(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_server_that_is_gone_is_only_probed_and_one_answer_ends_that() {
        let breaker = Breaker::default();
        let mut made = 0;
        for _ in 0..1000 {
            let call = async {
                made += 1;
                Err::<(), _>(Fault::transport("refused"))
            };
            assert_eq!(breaker.call(call).await.unwrap_err().message(), "refused");
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        assert_eq!(made, OPENS_AFTER + 9);
        for _ in 0..2 {
            breaker.call(async { Ok(()) }).await.unwrap();
        }
    }
}

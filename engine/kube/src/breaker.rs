//! Keeps many instances from adding up to a storm. Each backs off by itself, but while the server
//! is gone it is enough that one of them asks.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

use crate::errors::Fault;

/// After this many calls in a row that did not reach the server, it is taken to be gone.
const SILENCES: u32 = 20;
const PROBE_EVERY: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Breaker(Mutex<Option<Silence>>);

struct Silence {
    calls: u32,
    last: Fault,
    probed_at: Instant,
}

impl Breaker {
    /// While the server is gone, most calls get the last one's fault, and are not made.
    pub async fn call<T>(&self, call: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
        if let Some(silence) = self.silence().as_mut().filter(|silence| silence.calls >= SILENCES) {
            if silence.probed_at.elapsed() < PROBE_EVERY {
                return Err(silence.last.clone());
            }
            silence.probed_at = Instant::now();
        }
        let answer = call.await;
        let mut silence = self.silence();
        let (calls, probed_at) = silence.take().map_or((0, Instant::now()), |it| (it.calls, it.probed_at));
        if let Some(fault) = answer.as_ref().err().filter(|fault| fault.is_silence()) {
            *silence = Some(Silence { calls: calls.saturating_add(1), last: fault.clone(), probed_at });
        }
        answer
    }

    fn silence(&self) -> MutexGuard<'_, Option<Silence>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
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
        assert_eq!(made, SILENCES + 9);
        for _ in 0..2 {
            breaker.call(async { Ok(()) }).await.unwrap();
        }
    }
}

//! A client whose credential is replaced when it expires or is refused.
//!
//! Each credential has connections of its own, because a connection keeps the certificate that it was
//! opened with. Requests and watches that are under way finish on the old ones.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use http::{Request, Response, StatusCode};
use kube::client::Body;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::connection;
use super::credential::Credential;
use super::source::Source;

/// Keeps a plugin that fails, or whose tokens are all refused, from running for every request.
const PAUSE_BETWEEN_RENEWALS: Duration = Duration::from_secs(1);

pub struct RenewingClient {
    config: kube::Config,
    source: Source,
    /// It stays locked during a renewal, so that all requests share that one.
    state: Arc<Mutex<State>>,
}

struct State {
    credential: Credential,
    current: Generation,
    /// When the latest renewal ended, and how.
    last_renewal: Option<(Instant, Result<(), String>)>,
}

/// The client of one credential.
#[derive(Clone)]
struct Generation {
    number: u64,
    client: kube::Client,
}

impl RenewingClient {
    pub fn new(mut config: kube::Config, source: Source, credential: Credential) -> kube::Result<Self> {
        let current = Generation { number: 0, client: connection::open(&config, &credential)? };
        // If the file goes missing later, the token last read from it is newer than the inline one.
        if config.auth_info.token_file.is_some() {
            config.auth_info.token = None;
        }
        let state = State { credential, current, last_renewal: None };
        Ok(Self { config, source, state: Arc::new(Mutex::new(state)) })
    }

    /// A request that gets a 401 has had no effect, so it is safe to send it again.
    pub async fn send(self: Arc<Self>, request: Request<Body>) -> kube::Result<Response<Body>> {
        let (head, body) = request.into_parts();
        let copy = body.try_clone().map(|body| Request::from_parts(head.clone(), body));
        let first = self.clone().generation(None).await?;
        let response = first.client.send(Request::from_parts(head, body)).await?;
        if response.status() != StatusCode::UNAUTHORIZED {
            return Ok(response);
        }
        let second = self.generation(Some(first.number)).await?;
        match copy {
            Some(request) if second.number != first.number => second.client.send(request).await,
            _ => Ok(response),
        }
    }

    /// The generation to use now. `refused` is the number of one that the server has just refused.
    async fn generation(self: Arc<Self>, refused: Option<u64>) -> kube::Result<Generation> {
        let source = self.source;
        let mut state = self.state.clone().lock_owned().await;
        let is_due = state.credential.renew_at.is_some_and(|at| at <= SystemTime::now());
        if !is_due && refused != Some(state.current.number) {
            return Ok(state.current.clone());
        }
        let outcome = match &state.last_renewal {
            Some((ended, outcome)) if ended.elapsed() < PAUSE_BETWEEN_RENEWALS => outcome.clone(),
            _ => {
                // The lock goes with the work, so a login is not lost if this request stops waiting for it.
                let renewal = tokio::task::spawn_blocking(move || {
                    let outcome = self.renew(&mut state);
                    state.last_renewal = Some((Instant::now(), outcome.clone()));
                    (state, outcome)
                });
                let outcome;
                (state, outcome) = renewal.await.map_err(|error| source.error(error.to_string()))?;
                outcome
            }
        };
        match outcome {
            Err(why) if source == Source::Plugin => Err(source.error(why)),
            // Files may be missing or half written for a moment, and what they held may still be good.
            _ => Ok(state.current.clone()),
        }
    }

    fn renew(&self, state: &mut State) -> Result<(), String> {
        let credential = self.source.obtain(&self.config)?;
        let has_changed = credential.authorization != state.credential.authorization
            || credential.certificate != state.credential.certificate;
        if has_changed {
            let client = connection::open(&self.config, &credential).map_err(|error| error.to_string())?;
            state.current = Generation { number: state.current.number + 1, client };
        }
        state.credential = credential;
        Ok(())
    }
}

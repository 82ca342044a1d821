//! Logs in to a registry that has refused a request.
//!
//! The library answers only a challenge to `/v2/`. A registry with both public and private names may leave that
//! path open, and challenge the request itself.

use oci_client::RegistryOperation;
use oci_client::token_cache::{RegistryToken, RegistryTokenType};
use url::Url;

use super::{Connection, Fault};
use crate::base::catalog::agent;
use crate::base::catalog::logins::Login;

/// Makes a request without credentials to learn what the registry wants, and gives the connection that.
pub(super) async fn answer(
    connection: &mut Connection,
    operation: RegistryOperation,
    login: Option<&Login>,
) -> Result<(), Fault> {
    let challenge = ask(connection, operation)?;
    let token = if challenge.to_ascii_lowercase().starts_with("bearer ") {
        let token = fetch_token(connection, &challenge, operation, login)?;
        connection.authorization = Some(token.bearer_token());
        RegistryTokenType::Bearer(token)
    } else {
        let login = login.ok_or(Fault::Unauthorized)?;
        connection.authorization = Some(agent::basic(login));
        RegistryTokenType::Basic(login.user.clone(), login.password.clone())
    };
    connection.client.tokens.insert(&connection.reference, operation, token).await;
    Ok(())
}

/// The header `WWW-Authenticate`, which is empty if the registry sends none.
fn ask(connection: &Connection, operation: RegistryOperation) -> Result<String, Fault> {
    let reference = &connection.reference;
    let response = match operation {
        RegistryOperation::Pull => {
            let version = reference.digest().or(reference.tag()).unwrap_or_default();
            connection.agent.get(connection.url(&format!("manifests/{version}"))?.as_str()).call()
        }
        RegistryOperation::Push => {
            connection.agent.post(connection.url("blobs/uploads/")?.as_str()).send_empty()
        }
    };
    let response = response.map_err(agent::as_io_error)?;
    let header = response.headers().get("www-authenticate").and_then(|value| value.to_str().ok());
    Ok(header.unwrap_or_default().to_owned())
}

fn fetch_token(
    connection: &Connection,
    challenge: &str,
    operation: RegistryOperation,
    login: Option<&Login>,
) -> Result<RegistryToken, Fault> {
    // The login must not travel in the clear, unless the registry itself is plain HTTP on loopback.
    let is_safe = |realm: &Url| {
        realm.scheme() == "https"
            || (connection.scheme == "http" && realm.host_str().is_some_and(super::is_loopback))
    };
    let realm = parameter(challenge, "realm").and_then(|realm| Url::parse(realm).ok()).filter(is_safe);
    let mut realm =
        realm.ok_or_else(|| Fault::Other("the registry names no HTTPS address to log in at".into()))?;
    let actions = match operation {
        RegistryOperation::Pull => "pull",
        RegistryOperation::Push => "pull,push",
    };
    let scope = format!("repository:{}:{actions}", connection.reference.repository());
    realm.query_pairs_mut().append_pair("scope", &scope);
    if let Some(service) = parameter(challenge, "service") {
        realm.query_pairs_mut().append_pair("service", service);
    }
    let (mut response, _) =
        agent::get(&connection.agent, &realm, login.map(agent::basic).as_deref(), |_| Ok(()))?;
    match response.status().as_u16() {
        200 => {}
        401 | 403 => return Err(Fault::Unauthorized),
        status => return Err(Fault::Other(format!("the registry's login service answered HTTP {status}"))),
    }
    let body = response.body_mut().read_to_vec().map_err(agent::as_io_error)?;
    let token = serde_json::from_slice::<RegistryToken>(&body).ok();
    // The library panics on a token that cannot stand in a header.
    let token = token.filter(|token| token.token().bytes().all(|byte| byte.is_ascii_graphic()));
    token.ok_or_else(|| Fault::Other("the registry's login service gave no token".into()))
}

/// The value of `name="value"` in a challenge.
fn parameter<'a>(challenge: &'a str, name: &str) -> Option<&'a str> {
    let (_, rest) = challenge.split_once(&format!("{name}=\""))?;
    Some(rest.split_once('"')?.0)
}

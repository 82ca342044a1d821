//! Lists the tags under a name, page by page. The library cannot, because it hides the header `Link`.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use serde::Deserialize;
use ureq::http::HeaderMap;
use url::Url;

use super::{Connection, Fault};
use crate::base::catalog::agent;

const TAGS_IN_A_PAGE: usize = 1000;
const MAX_TAGS: usize = 100_000;
const DEADLINE: Duration = Duration::from_secs(120);

#[derive(Default, Deserialize)]
struct Page {
    /// After the last page, some registries give null.
    tags: Option<Vec<String>>,
    #[serde(default)]
    errors: Vec<RegistryError>,
}

#[derive(Deserialize)]
struct RegistryError {
    code: String,
    #[serde(default)]
    message: String,
}

/// It fails rather than give a part of the list, since the newest version may be on any page.
///
/// A registry names its next page in `Link`. One that has sent no `Link` may still have cut its page short, so it
/// is asked for the tags after the last one.
pub(super) fn read(connection: &Connection) -> Result<Vec<String>, Fault> {
    let started = Instant::now();
    let mut first = connection.url("tags/list")?;
    first.query_pairs_mut().append_pair("n", &TAGS_IN_A_PAGE.to_string());
    let mut url = first.clone();
    let mut tags = BTreeSet::new();
    let mut links = BTreeSet::new();
    loop {
        // A link may stay on a server to which the registry has redirected, and that gets no credentials.
        let authorization = connection.authorization.as_deref().filter(|_| url.origin() == first.origin());
        let (mut response, from) = agent::get(&connection.agent, &url, authorization, |_| Ok(()))?;
        let body = response.body_mut().read_to_vec().map_err(agent::as_io_error)?;
        let page = serde_json::from_slice::<Page>(&body);
        let is_a_guess = url != first && links.is_empty();
        let page = match response.status().as_u16() {
            200 => page.map_err(|_| Fault::Other("the registry's list of tags cannot be read".into()))?,
            401 => return Err(Fault::Unauthorized),
            // Amazon ECR takes no tag for `last`. It would have sent a link if there were more.
            400 | 405 if is_a_guess => break,
            status => match page.unwrap_or_default().errors.first() {
                Some(error) if error.code == "NAME_UNKNOWN" && links.is_empty() => break,
                error => return Err(refusal(status, error)),
            },
        };
        let page = page.tags.unwrap_or_default();
        let last_if_new = page.last().filter(|tag| !tags.contains(*tag)).cloned();
        tags.extend(page);
        if tags.len() > MAX_TAGS {
            return Err(Fault::Other(format!("it has more than {MAX_TAGS} tags")));
        }
        url = match (next_link(response.headers()), last_if_new) {
            (Some(link), _) => {
                let is_near = |next: &Url| [from.origin(), first.origin()].contains(&next.origin());
                let next = from.join(link).ok().filter(is_near).filter(|next| links.insert(next.clone()));
                next.ok_or_else(|| {
                    Fault::Other("its list of tags leads to another server, or to the same page again".into())
                })?
            }
            (None, Some(last)) if links.is_empty() => {
                let mut next = first.clone();
                next.query_pairs_mut().append_pair("last", &last);
                next
            }
            (None, _) => break,
        };
        if started.elapsed() > DEADLINE {
            return Err(Fault::Other("the registry did not list its tags in time".into()));
        }
    }
    Ok(tags.into_iter().collect())
}

fn refusal(status: u16, error: Option<&RegistryError>) -> Fault {
    let cause = error.map_or(String::new(), |error| format!(" ({} {})", error.code, error.message));
    Fault::Other(format!("the registry answered HTTP {status}{cause}").chars().take(500).collect())
}

/// The target of a link such as `</v2/app/tags/list?last=a>; rel="next"`.
fn next_link(headers: &HeaderMap) -> Option<&str> {
    let values = headers.get_all("link").into_iter().filter_map(|value| value.to_str().ok());
    let mut links = values.flat_map(|value| value.split('<')).filter_map(|link| link.split_once('>'));
    let is_next = |parameter: &str| parameter.replace(['"', ' '], "").eq_ignore_ascii_case("rel=next");
    links.find(|(_, parameters)| parameters.split([';', ',']).any(is_next)).map(|(target, _)| target)
}

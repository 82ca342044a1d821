//! Finds the fewest fields that must be removed from the live object before the server accepts a manifest. Such an
//! obstacle is a default, or a field of another manager. For example, somebody has changed a probe to `exec`, the
//! manifest has `httpGet`, and a probe may not have both.

use serde_json::Value;

use super::merge::{self, Extra, Merged};
use super::{Apply, without_indexes};
use crate::errors::Fault;

/// Each is a dry run. A manifest that is itself at fault may use them all.
const MOST_TRIALS: usize = 24;

/// A patch that the server has accepted in a dry run.
pub struct AcceptedPatch {
    pub patch: Value,
    /// The object as the patch would leave it.
    pub foreseen: Value,
    /// The paths of the other managers' fields that it removes.
    pub overruled: Vec<String>,
}

impl Apply<'_> {
    /// Leaves out one suspect after another, and each stays out only if the server then objects to less.
    pub(super) async fn find_accepted_patch(
        &self,
        manifest: &Value,
        live: &Value,
    ) -> Result<AcceptedPatch, Fault> {
        let mut obstacles = Vec::new();
        let mut overruled = Vec::new();
        let mut merged = merge::merge(manifest, live, self.manager, &obstacles);
        let mut outcome = self.patch(&merge::patch(live, &merged.object), true).await;
        let mut trials = 0..MOST_TRIALS;
        'refused: while let Err(refusal) = &outcome {
            for (suspect, _) in suspects(&merged, refusal.fields()).into_iter().zip(&mut trials) {
                obstacles.push(suspect.live_path.clone());
                let without_it = merge::merge(manifest, live, self.manager, &obstacles);
                let answer = self.patch(&merge::patch(live, &without_it.object), true).await;
                match &answer {
                    Err(fault) if fault.is_outage() => return Err(fault.clone()),
                    Err(fault) if !objects_to_less(fault, refusal) => _ = obstacles.pop(),
                    _ => {
                        overruled.extend(suspect.has_manager.then(|| suspect.live_path.clone()));
                        merged = without_it;
                        outcome = answer;
                        continue 'refused;
                    }
                }
            }
            break;
        }
        Ok(AcceptedPatch { foreseen: outcome?, patch: merge::patch(live, &merged.object), overruled })
    }
}

/// The extras that may be why these fields are refused, the nearest to them first. A default is suspected
/// only if the server names it.
fn suspects<'a>(merged: &'a Merged, refused: &[String]) -> Vec<&'a Extra> {
    let nearness = |extra: &Extra| {
        let related = refused.iter().filter(|field| {
            lies_in(field, &extra.path) || (extra.has_manager && lies_in(&extra.path, surroundings(field)))
        });
        related.map(|field| field.bytes().zip(extra.path.bytes()).take_while(|(a, b)| a == b).count()).max()
    };
    let mut suspects: Vec<_> =
        merged.extras.iter().filter_map(|extra| Some((nearness(extra)?, extra))).collect();
    suspects.sort_by_key(|(nearness, _)| std::cmp::Reverse(*nearness));
    suspects.into_iter().map(|(_, extra)| extra).collect()
}

fn lies_in(inner: &str, outer: &str) -> bool {
    inner.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}

/// The map that holds a field or, if that is a list's item, the whole list.
fn surroundings(field: &str) -> &str {
    let holder = field.rsplit_once('.').map_or(field, |(holder, _)| holder);
    holder.strip_suffix(']').and_then(|item| item.rsplit_once('[')).map_or(holder, |(list, _)| list)
}

fn objects_to_less(now: &Fault, before: &Fault) -> bool {
    let earlier: Vec<_> = before.fields().iter().map(|field| without_indexes(field)).collect();
    now.is_invalid()
        && now.fields().len() < earlier.len()
        && now.fields().iter().all(|field| earlier.contains(&without_indexes(field)))
}

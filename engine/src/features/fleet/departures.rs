//! Which instances a prune uninstalls, and in which order.

use std::collections::{BTreeMap, BTreeSet};

use phaseline_plans::instance::Instance;
use phaseline_plans::names::InstanceId;
use phaseline_plans::version::Manager;

use super::Fleet;
use super::request::Requests;
use crate::base::error::{Error, Refusal, RefusalKind};
use crate::scheduler::Scheduler;

/// The instances of a fleet that its file no longer lists.
#[derive(Default)]
pub(super) struct Departures {
    pub ids: Vec<InstanceId>,
    /// For each, the places of those that need it, and so must go before it.
    pub after: Vec<Vec<usize>>,
    /// They name the instances that are not listed either, and stay because they are another environment's.
    pub warnings: Vec<String>,
}

struct Member {
    id: InstanceId,
    needs: Vec<String>,
    environment: Option<String>,
}

impl Departures {
    /// They are none without the option to prune.
    pub async fn find(scheduler: &Scheduler, requests: &Requests) -> Result<Self, Error> {
        let Requests { fleet, options, .. } = requests;
        if !options.prune {
            return Ok(Self::default());
        }
        let listed: BTreeSet<_> = fleet.entries.iter().map(|entry| &entry.id).collect();
        let members = scheduler.gather(None, |instance| as_a_member(&instance, fleet)).await?;
        let (staying, unlisted): (Vec<_>, Vec<_>) =
            members.into_iter().partition(|member| listed.contains(&member.id));
        let (leaving, of_others): (Vec<_>, Vec<_>) = unlisted
            .into_iter()
            .partition(|member| member.environment.is_none() || member.environment == fleet.environment);
        if staying.is_empty() && !leaving.is_empty() && !options.prune_all {
            let ids: Vec<_> = leaving.iter().map(|member| member.id.to_string()).collect();
            let message = format!(
                "{} lists none of the instances of fleet {}, so all would be uninstalled: {}",
                fleet.file,
                fleet.name,
                ids.join(", ")
            );
            return Err(Refusal::new(RefusalKind::PrunesAll, message).into());
        }

        let places: BTreeMap<_, _> =
            leaving.iter().enumerate().map(|(place, member)| (member.id.to_string(), place)).collect();
        let mut after = vec![Vec::new(); leaving.len()];
        for (dependant, Member { needs, .. }) in leaving.iter().enumerate() {
            for &need in needs.iter().filter_map(|need| places.get(need)) {
                // Needs that were stored from different files can form a cycle, and then one is passed over.
                if !waits_for(dependant, need, &after) {
                    after[need].push(dependant);
                }
            }
        }
        let warnings = of_others.iter().map(why_it_stays).collect();
        Ok(Self { ids: leaving.into_iter().map(|member| member.id).collect(), after, warnings })
    }
}

fn why_it_stays(member: &Member) -> String {
    let environment = member.environment.as_deref().unwrap_or_default();
    format!("{} is not pruned, because it was applied with --env {environment}", member.id)
}

fn as_a_member(instance: &Instance, fleet: &Fleet) -> Option<Member> {
    let head = &instance.head;
    let Some(Manager::Fleet { name, needs, is_in_default_namespace, environment }) =
        head.policy.manager.as_deref()
    else {
        return None;
    };
    // The same file, applied in another namespace, is another fleet.
    let is_elsewhere = *is_in_default_namespace && head.id.namespace != fleet.default_namespace;
    let member = Member { id: head.id.clone(), needs: needs.clone(), environment: environment.clone() };
    (*name == fleet.name && !is_elsewhere).then_some(member)
}

fn waits_for(waiting: usize, awaited: usize, after: &[Vec<usize>]) -> bool {
    let mut seen = BTreeSet::new();
    let mut open = vec![waiting];
    while let Some(place) = open.pop() {
        if seen.insert(place) {
            open.extend(&after[place]);
        }
    }
    seen.contains(&awaited)
}

//! Finds out whether KUDO's names for an instance's Pipe outputs are free. Those names leave out the hyphens
//! of the instance's name, so the twins `db-1` and `db1` would share their outputs.

use phaseline_plans::names::InstanceId;
use phaseline_plans::operator::Operator;
use phaseline_plans::pipe;
use phaseline_plans::spec::Generated;

use super::labels::INSTANCE;
use super::unless_refused;
use crate::base::cluster::{Cluster, ClusterError};
use crate::base::json::label;

/// Whether the outputs that the instance has yet to make need names of their own. `neighbours` are the
/// names of the instances that its namespace has or is about to have.
pub async fn needs_own_names(
    cluster: &dyn Cluster,
    id: &InstanceId,
    operator: &Operator,
    inherited: Option<&Generated>,
    neighbours: &[String],
) -> Result<bool, ClusterError> {
    if inherited.is_some_and(|inherited| pipe::has_own_names(&inherited.pipes)) {
        return Ok(true);
    }
    for output in pipe::outputs_with_kudos_names(id, operator) {
        let live = unless_refused(cluster.get(&output).await)?.flatten();
        // An output that exists keeps its name, whichever of the twins has it.
        if let Some(instance) = live.as_ref().and_then(|live| label(live, INSTANCE)) {
            return Ok(pipe::are_twins(instance, &id.name));
        }
    }
    Ok(neighbours.iter().any(|name| pipe::are_twins(name, &id.name)))
}

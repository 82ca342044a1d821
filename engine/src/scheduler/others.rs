//! Hears of what other processes commit to a shared store.

use std::sync::Arc;

use futures::StreamExt;
use futures::stream::BoxStream;
use phaseline_plans::instance::Instance;
use phaseline_plans::names::InstanceId;
use phaseline_store::{StoreError, Table};

use super::Scheduler;
use super::message::Message;

impl Scheduler {
    pub(super) async fn hear_of_others(self: Arc<Self>, mut changes: BoxStream<'static, String>) {
        while let Some(owner) = changes.next().await {
            let Some((namespace, name)) = owner.split_once('/') else { continue };
            let id = InstanceId::new(namespace, name);
            let is_heard =
                self.actors.lock().get(&id).is_some_and(|actor| actor.mailbox.send(Message::Look).is_ok());
            if !is_heard {
                self.broadcasts.changes.tell(&id);
            }
            if self.settings.stays_up {
                match self.is_ours_to_resume(&id).await {
                    Ok(true) => drop(self.drive(&id)),
                    Ok(false) => {}
                    Err(error) => {
                        tracing::warn!(instance = %id, %error, "another process's change cannot be read")
                    }
                }
            }
        }
    }

    /// Whether the instance is in a shared store by now. The objects of one that another process has just installed
    /// can show in the cluster before its record shows here.
    pub async fn is_installed_by_now(&self, id: &InstanceId) -> Result<bool, StoreError> {
        let Some(sharing) = self.settings.store.sharing() else { return Ok(false) };
        sharing.catch_up().await?;
        Ok(self.repository.load(id).await?.is_some())
    }

    /// Whether the instance has work that this process should see to without having been asked.
    pub async fn is_ours_to_resume(&self, id: &InstanceId) -> Result<bool, StoreError> {
        if !self.repository.is_in(Table::Active, id).await? {
            return Ok(false);
        }
        Ok(!self.keeps_to_tenants()
            || self.repository.load(id).await?.is_some_and(|it| self.may_act_for(&it)))
    }

    /// Whether this process may do something for the instance without having been asked.
    pub fn may_act_for(&self, instance: &Instance) -> bool {
        !self.keeps_to_tenants() || instance.head.policy.controller().is_some()
    }

    /// Whether this process is a controller that acts as its tenants' service accounts. It then lacks the
    /// rights for the instances that commands have installed, and leaves those to the commands.
    pub fn keeps_to_tenants(&self) -> bool {
        self.settings.tenant_account.is_some() && self.settings.store.sharing().is_some()
    }
}

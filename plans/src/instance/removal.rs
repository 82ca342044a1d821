//! The requests that remove things: prune and uninstall.

use super::agenda::Agenda;
use super::{Cause, Life, Obligation, ObligationEvent, Role, Work};
use crate::operator::CLEANUP;

impl Agenda<'_> {
    /// An earlier prune that has not finished is taken up if it has the same permissions. If not, it
    /// is dropped, so that only this request's permissions count.
    pub fn prune(&mut self) {
        let permissions = self.caller.permissions;
        let is_idle_prune = |it: &Obligation| it.work == Work::Prune && !it.is_running();
        self.drop_where(|it| is_idle_prune(it) && it.permissions != permissions);
        match self.find(is_idle_prune).first() {
            Some(&id) => {
                self.send(id, ObligationEvent::Restart);
                self.attach(id);
            }
            None => _ = self.add(Work::Prune, Role::Change, Cause::Update),
        }
    }

    pub fn uninstall(&mut self) {
        let head = self.instance.head.clone();
        let permissions = self.caller.permissions;
        let earlier = head.obligations.iter().find(|obligation| obligation.work == Work::Uninstall);
        if earlier.is_some_and(|earlier| earlier.permissions == permissions) {
            for id in self.find(Obligation::is_required) {
                self.send(id, ObligationEvent::Retry);
            }
            return self.await_convergence();
        }
        let cleanup = Work::Plan(CLEANUP.to_owned());
        let owes_cleanup = match head.life {
            Life::Installed => head.spec().operator().plans.contains_key(CLEANUP),
            Life::Leaving | Life::Gone => {
                head.obligations.iter().any(|obligation| obligation.work == cleanup)
            }
        };
        // The children are adopted by the `deploy` that follows the adoption of their parent.
        let has_children = !head.spec().tree.children.is_empty();
        let adopts = |it: &Obligation| it.work == Work::Adopt || (it.permissions.adopt && has_children);
        let was_adopting = head.obligations.iter().any(adopts);
        self.drop_where(|_| true);
        let head_now = self.head();
        head_now.life = Life::Leaving;
        head_now.create_namespace = false;
        head_now.upgrade_check = None;
        head_now.has_dropped_adoption |= was_adopting;

        let mut after = None;
        if owes_cleanup && !permissions.skip_cleanup && !permissions.keep_objects {
            let id = self.add(cleanup, Role::Change, Cause::Uninstall);
            self.edit(id, |obligation| obligation.by_name = true);
            after = Some(id);
        }
        // A child that has gone cannot be asked again what it has left behind.
        let mut kept = earlier.map(|earlier| earlier.kept.clone()).unwrap_or_default();
        kept.retain(|object| self.instance.inventory.get(&object.key()).is_none());
        let id = self.add(Work::Uninstall, Role::Change, Cause::Uninstall);
        self.edit(id, |obligation| {
            obligation.after = after;
            obligation.kept = kept;
        });
    }
}

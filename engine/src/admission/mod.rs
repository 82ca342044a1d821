//! Takes a request from the caller to the disk: choose its version, resolve its packages, rehearse
//! it on a copy of the whole tree, store the packages, and hand it to the instance.
//!
//! | modules | job |
//! |---|---|
//! | `limits`, `key`, `values` | Check a request's size and its idempotency key, and read its values from Secrets |
//! | `ensure`, `rollback`, `translate` | Turn the caller's verb into the action that an instance takes |
//! | `choose`, `resolve` | Choose the version, and those of all descendants |
//! | `record` | Takes the locks, runs the checks below, and hands the request over |
//! | `rehearse`, `charts` | Render on copies all that the request would run |
//! | `family`, `relations`, `volumes`, `newcomers` | Check descendants, neighbours, volumes, and earlier instances of the same name |

mod charts;
mod choose;
mod ensure;
mod family;
mod key;
mod limits;
mod newcomers;
mod record;
mod rehearse;
mod relations;
mod resolve;
mod rollback;
mod translate;
mod values;
mod volumes;

use std::sync::Arc;

use phaseline_plans::instance::{self, Instance};
use phaseline_plans::names::InstanceId;
use phaseline_plans::spec::{Edit, Tree};
use phaseline_plans::version::PolicyEdit;

use self::choose::{NamedPackage, VersionChoice};
pub(crate) use self::record::{Move, NotRecorded, cluster_version, record, rehearse};
pub(crate) use self::resolve::{ChildRules, Resolver};
use self::values::FromSecrets;
use crate::base::catalog::as_name_in_catalog;
use crate::base::cluster::Cluster;
use crate::base::error::{Error, Refusal, RefusalKind, refused};
use crate::base::request::{Request, RequestOptions, Source, Verb};
use crate::base::sync::heavy;
use crate::scheduler::{Receipt, Scheduler};

/// A request whose package, if it names one, has been read.
struct Admission<'a> {
    scheduler: &'a Arc<Scheduler>,
    id: InstanceId,
    verb: Verb,
    options: RequestOptions,
    policy: PolicyEdit,
    given: Option<NamedPackage>,
    from_secrets: FromSecrets,
}

/// Checks and records a request. What was noticed on the way is left in the resolver's warnings.
pub(crate) async fn submit(
    scheduler: &Arc<Scheduler>,
    resolver: &mut Resolver<'_>,
    request: Request,
) -> Result<Receipt, Error> {
    let mut admission = Admission::new(scheduler, resolver, request)?;
    admission.read_secrets().await?;
    // The ordinary reconcile, in which nothing has changed, need not even compile.
    if let Verb::Ensure(source) = &admission.verb
        && let Some(receipt) = admission.if_met(resolver, source).await?
    {
        return Ok(receipt);
    }
    admission.read_package(resolver)?;
    admission.start_at_helms_version().await?;
    admission.decide_and_record(resolver).await
}

/// The name and the packages that an install would have. Nothing is recorded.
pub(crate) async fn resolve(
    scheduler: &Arc<Scheduler>,
    resolver: &mut Resolver<'_>,
    request: Request,
) -> Result<(InstanceId, Arc<Tree>), Error> {
    let mut admission = Admission::new(scheduler, resolver, request)?;
    admission.read_package(resolver)?;
    if admission.given.is_none() {
        return Err(Refusal::new(RefusalKind::NoPackage, "the request names no package").into());
    }
    let tree = admission.choice(&[]).tree(resolver, None).await?;
    Ok((admission.id, tree))
}

impl<'a> Admission<'a> {
    fn new(
        scheduler: &'a Arc<Scheduler>,
        resolver: &mut Resolver,
        request: Request,
    ) -> Result<Self, Refusal> {
        let Request { id, mut verb, mut options } = request;
        // An address without a tag leaves the version to be chosen, now and later, as a name in a catalog does.
        if let Verb::Install(source) | Verb::Ensure(source) | Verb::Upgrade(Some(source)) = &mut verb
            && let Source::Url(url) = &source
            && let Some((catalog, name)) = as_name_in_catalog(url)
        {
            options.catalogs.insert(0, catalog.to_owned());
            *source = Source::Name(name.to_owned());
        }
        limits::check(&verb, &options)?;
        if let Verb::Install(Source::Path(_))
        | Verb::Ensure(Source::Path(_))
        | Verb::Upgrade(Some(Source::Path(_))) = verb
        {
            scheduler.settings.reach.check_files()?;
        }
        resolver.catalogs.offer(&options.offered);
        resolver.catalogs.fetched = options.fetched.clone();
        resolver.is_provisional = options.is_provisional;
        resolver.cost = options.cost;
        let policy = translate::policy_edit(&options)?;
        Ok(Self { scheduler, id, verb, policy, options, given: None, from_secrets: FromSecrets::default() })
    }

    fn cluster(&self, before: Option<&Instance>) -> Option<Arc<dyn Cluster>> {
        self.scheduler.cluster_after(&self.id, before, &self.policy)
    }

    async fn read_secrets(&mut self) -> Result<(), Error> {
        if !self.options.values_from.is_empty() {
            let before = self.scheduler.snapshot(&self.id).await?;
            let cluster = self.cluster(before.as_ref());
            self.from_secrets = FromSecrets::read(
                self.scheduler,
                cluster.as_deref(),
                &self.id,
                before.as_ref(),
                &self.options,
            )
            .await?;
        }
        Ok(())
    }

    /// Two who declare the same instance would undo each other's changes for ever.
    fn check_manager(&self, before: Option<&Instance>) -> Result<(), Refusal> {
        let present = before.and_then(|instance| instance.head.policy.manager.as_ref());
        match present.zip(self.policy.manager.as_ref()) {
            Some((present, asking)) if !present.is(asking) && !self.options.permissions.take_ownership => {
                let message = format!("instance {} is managed by the {present}", self.id.name);
                Err(Refusal::new(RefusalKind::ManagedElsewhere, message))
            }
            _ => Ok(()),
        }
    }

    fn read_package(&mut self, resolver: &mut Resolver) -> Result<(), Refusal> {
        let (Verb::Install(source) | Verb::Ensure(source) | Verb::Upgrade(Some(source))) = &self.verb else {
            return Ok(());
        };
        let given = heavy(|| NamedPackage::read(resolver, source))?;
        if self.id.name.is_empty() && matches!(self.verb, Verb::Install(_)) {
            self.id.name = format!("{}-instance", given.name);
        }
        self.given = Some(given);
        Ok(())
    }

    /// A chart that is named without a version is adopted at the version that its Helm release has.
    async fn start_at_helms_version(&mut self) -> Result<(), Error> {
        if self.options.permissions.adopt
            && self.options.starting_version.is_none()
            && let Some(NamedPackage { name, offer: None, .. }) = &self.given
            && let Some(cluster) = &self.cluster(None)
        {
            self.options.starting_version = charts::version_in_helm(&**cluster, &self.id, name).await?;
        }
        Ok(())
    }

    /// The receipt of an `ensure` for which the instance has nothing new to do.
    async fn if_met(&self, resolver: &Resolver<'_>, source: &Source) -> Result<Option<Receipt>, Error> {
        loop {
            let Some(instance) = self.scheduler.snapshot(&self.id).await? else { return Ok(None) };
            let values =
                self.from_secrets.with_the_rest(&self.options, instance.head.destination().operator());
            instance.learn(&self.from_secrets.texts);
            if !heavy(|| ensure::is_met(&instance, source, values, &self.policy, &self.options)) {
                return Ok(None);
            }
            let deferred = self.options.deferred;
            if self.options.key.is_none() {
                return Receipt::of_convergence(self.scheduler, &instance, deferred).await.map(Some);
            }
            let installed = instance.head.destination().operator().package.digest();
            let digest = if matches!(source, Source::Name(_)) { None } else { Some(installed) };
            let fingerprint = key::fingerprint(&self.verb, &self.options, digest);
            if let Some(number) = key::earlier(&instance, &self.options, &fingerprint)? {
                return Receipt::earlier(self.scheduler, &instance, number, deferred).await.map(Some);
            }
            // A key must be stored even so, or a later request could use it for something else.
            let request = translate::only_the_key(&self.options, fingerprint);
            let moves = vec![Move { id: self.id.clone(), before: Some(instance), request }];
            match record(self.scheduler, resolver, moves, deferred).await {
                Ok(mut receipts) => return Ok(receipts.pop()),
                Err(NotRecorded::Error(error)) => return Err(error),
                Err(NotRecorded::Relations(refusal)) => return Err(refusal.into()),
                Err(NotRecorded::Overtaken) => {}
            }
        }
    }

    /// Decides what the request comes to for the instance as it is now, and records that. It decides again if another
    /// request has come in between, or if the chosen version turns out to break a `requires` or a `conflicts`.
    async fn decide_and_record(&mut self, resolver: &mut Resolver<'_>) -> Result<Receipt, Error> {
        let digest = self.given.as_ref().and_then(|given| given.digest.clone());
        let fingerprint = key::fingerprint(&self.verb, &self.options, digest.as_deref());
        let mut ruled_out = Vec::new();
        loop {
            let before = self.scheduler.snapshot(&self.id).await?;
            if let Some(instance) = &before
                && let Some(number) = key::earlier(instance, &self.options, &fingerprint)?
            {
                return Receipt::earlier(self.scheduler, instance, number, self.options.deferred).await;
            }
            self.check_manager(before.as_ref())?;
            if before.is_some() && self.from_secrets.has_a_new_key {
                self.read_secrets().await?;
            }
            let verb = match &self.verb {
                Verb::Ensure(source) => heavy(|| ensure::verb(before.as_ref(), source, &self.policy)),
                verb => verb.clone(),
            };
            let choice = self.choice(&ruled_out);
            let tree = match &verb {
                Verb::Install(_) => Some(choice.tree(resolver, None).await?),
                Verb::Upgrade(_) => Some(choice.tree(resolver, Some(self.root(before.as_ref())?)).await?),
                Verb::SetPolicy => {
                    choice.check_policy(resolver, self.root(before.as_ref())?)?;
                    None
                }
                _ => None,
            };
            let declares = matches!(self.verb, Verb::Ensure(_));
            let action = match verb {
                Verb::Rollback(to) => {
                    rollback::action(self.scheduler, self.root(before.as_ref())?, to, &self.options).await?
                }
                verb => {
                    let installed = before.as_ref().map(|instance| &instance.head.destination().tree);
                    let package = tree.as_ref().or(installed).map(|tree| &tree.operator);
                    let values =
                        package.map(|operator| self.from_secrets.with_the_rest(&self.options, operator));
                    let edit = Edit {
                        set: values.unwrap_or_default(),
                        unset: self.options.unset.clone(),
                        exhaustive: declares,
                    };
                    translate::action(verb, tree.clone(), edit, self.policy.clone(), &self.options)
                }
            };
            let mut request = translate::request(action, declares, &self.options, fingerprint.clone());
            request.secret_texts = self.from_secrets.texts.clone();
            request.keeps_to_its_policy = before.as_ref().is_some_and(|it| self.keeps_to_the_policy_of(it));
            if let Some(root) = before.as_ref().and_then(|instance| instance.head.lineage.first()) {
                let root = self.scheduler.snapshot(&self.id.sibling(root)).await?;
                request.root_policy = root.map(|root| root.head.policy.unattended.clone());
            }
            let moves = vec![Move { id: self.id.clone(), before, request }];
            match record(self.scheduler, resolver, moves, self.options.deferred).await {
                Ok(mut receipts) => return receipts.pop().ok_or(Error::Stopped),
                Err(NotRecorded::Error(error)) => return Err(error),
                // Another request got in between, so what was rehearsed is not what would happen.
                Err(NotRecorded::Overtaken) => {}
                // What a version's children require shows only once they are resolved.
                Err(NotRecorded::Relations(refusal)) => match tree {
                    Some(tree) if digest.is_none() => {
                        ruled_out.push((tree.operator.listing.clone(), refusal))
                    }
                    _ => return Err(refusal.into()),
                },
            }
        }
    }

    /// Whether it is an `ensure` by name that leaves the instance's catalogs and constraints as they are.
    fn keeps_to_the_policy_of(&self, instance: &Instance) -> bool {
        let head = &instance.head;
        let catalogs = &self.options.catalogs;
        let edited = head.policy.edited(&self.policy);
        matches!(self.verb, Verb::Ensure(Source::Name(_)))
            && (catalogs.is_empty() || *catalogs == head.catalogs)
            && edited.version == head.policy.version
            && edited.app_version == head.policy.app_version
            && edited.channel == head.policy.channel
    }

    fn choice<'b>(&'b self, ruled_out: &'b [choose::RuledOut]) -> VersionChoice<'b> {
        let Self { scheduler, id, options, policy, given, .. } = self;
        VersionChoice { scheduler, id, options, policy, given: given.as_ref(), ruled_out }
    }

    /// The instance, which must exist and be nobody's child.
    fn root<'b>(&self, instance: Option<&'b Instance>) -> Result<&'b Instance, Refusal> {
        let instance = instance.ok_or_else(|| refused(instance::Refusal::NotFound(self.id.clone())))?;
        match instance.head.parent() {
            Some(parent) => Err(refused(instance::Refusal::IsChild {
                name: self.id.name.clone(),
                parent: parent.to_owned(),
            })),
            None => Ok(instance),
        }
    }
}

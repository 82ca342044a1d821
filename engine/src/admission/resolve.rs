//! Loads and compiles a package, and finds the versions of all its descendants.

use std::collections::BTreeMap;
use std::sync::Arc;

use phaseline_plans::compile::CustomKinds;
use phaseline_plans::operator::{Child, Operator, Task, TaskSpec};
use phaseline_plans::package::Location;
use phaseline_plans::problem::Problem;
use phaseline_plans::spec::{MAX_DEPTH, MAX_PACKAGES, Tree};
use phaseline_plans::version::StepSize;

use crate::base::catalog::{Candidates, Catalogs, Fetcher, Offer, Origin, ResolveOptions, compiled};
use crate::base::error::{Refusal, RefusalKind};
use crate::base::request::Cost;
use crate::scheduler::Settings;

/// How the children of one tree are to be found.
#[derive(Clone, Copy)]
pub(crate) struct ChildRules<'a> {
    pub catalogs: &'a [String],
    pub allowed: ResolveOptions,
    /// If a child has a version within this size of step, it takes that one and no higher.
    pub limit: Option<StepSize>,
}

/// It serves one request or one check, and reads each catalog and each package once.
pub(crate) struct Resolver<'a> {
    settings: &'a Settings,
    pub catalogs: Catalogs,
    /// The packages that this request has read, by digest, and where each came from.
    read: BTreeMap<String, (Arc<Operator>, Location)>,
    ancestors: Vec<Arc<Operator>>,
    visited: usize,
    /// These two are the request's options of the same names.
    pub(super) is_provisional: bool,
    pub(super) cost: Cost,
}

impl<'a> Resolver<'a> {
    pub fn new(settings: &'a Settings) -> Self {
        let catalogs = Catalogs::new(
            settings.catalog.clone(),
            Fetcher::new(settings.download_folder.clone(), settings.reach.clone()),
        );
        Self {
            settings,
            catalogs,
            read: BTreeMap::new(),
            ancestors: Vec::new(),
            visited: 0,
            is_provisional: false,
            cost: Cost::Any,
        }
    }

    /// Names a problem's file as the user would: by where it was read, if this request read it.
    pub fn name_file(&self, operator: &Operator, mut problem: Problem) -> Problem {
        problem.file = match self.read.get(operator.package.digest()) {
            Some((_, location)) => location.file(&problem.file),
            None => format!("{}-{}/{}", operator.listing.name, operator.listing.version, problem.file),
        };
        problem
    }

    /// A package that was named by where it is, and its digest.
    pub fn given(&mut self, location: Location) -> Result<(Offer, String), Refusal> {
        let operator = self.operator(&location)?;
        let offer = Offer {
            listing: operator.listing.clone(),
            description: String::new(),
            origin: Origin::Open(location),
        };
        Ok((offer, operator.package.digest().to_owned()))
    }

    /// The highest option that can be had. One that is broken is passed over with a warning, unless
    /// nothing else will do.
    pub fn highest_that_loads(
        &mut self,
        candidates: &mut Candidates,
        choose: impl Fn(&Candidates) -> Result<usize, Refusal>,
    ) -> Result<usize, Refusal> {
        let mut first_fault = None;
        loop {
            let option = choose(candidates).map_err(|refusal| first_fault.take().unwrap_or(refusal))?;
            match self.load(&candidates.offers[option]) {
                Err(fault) if fault.kind == RefusalKind::InvalidPackage => {
                    let listing = candidates.offers[option].listing.clone();
                    self.catalogs.warn(format!("passed over {listing}: {}", fault.in_one_line()));
                    candidates.demand(
                        fault.kind,
                        format!("not {}, which is broken", listing.release()),
                        |at, _| at != option,
                    );
                    first_fault.get_or_insert(fault);
                }
                loaded => return loaded.map(|_| option),
            }
        }
    }

    /// Resolves the tree of each hop in turn, and gives that of the last. Its `via` has the earlier ones.
    /// `before` is what is installed.
    pub fn resolve_hops(
        &mut self,
        rules: ChildRules,
        hops: &[Offer],
        before: Option<&Arc<Tree>>,
    ) -> Result<Arc<Tree>, Refusal> {
        if self.ancestors.is_empty() {
            self.visited = 0;
        }
        let mut via: Vec<Arc<Tree>> = Vec::new();
        for hop in hops {
            let tree = self.tree(rules, hop, via.last().or(before))?;
            via.push(Arc::new(tree));
        }
        let last =
            via.pop().ok_or_else(|| Refusal::new(RefusalKind::NoPackage, "there is no version to go to"))?;
        Ok(match before {
            Some(before) if *before == last => before.clone(),
            _ => Arc::new(Tree { via, ..Arc::unwrap_or_clone(last) }),
        })
    }

    fn tree(
        &mut self,
        rules: ChildRules,
        offer: &Offer,
        before: Option<&Arc<Tree>>,
    ) -> Result<Tree, Refusal> {
        let (operator, location) = self.load(offer)?;
        self.visited += 1;
        let path = || {
            self.ancestors
                .iter()
                .chain([&operator])
                .map(|o| &*o.listing.name)
                .collect::<Vec<_>>()
                .join(" -> ")
        };
        if self.ancestors.iter().any(|ancestor| ancestor.listing.name == operator.listing.name) {
            return Err(Refusal::invalid(format!("the packages form a cycle: {}", path()), Vec::new()));
        }
        if self.ancestors.len() >= MAX_DEPTH || self.visited > MAX_PACKAGES {
            let limits = format!(
                "a tree may be {MAX_DEPTH} deep and hold {MAX_PACKAGES} packages at most: {}",
                path()
            );
            return Err(Refusal::invalid(limits, Vec::new()));
        }

        self.ancestors.push(operator.clone());
        let children = self.children(rules, &operator, location.as_ref(), before.map(|tree| &**tree));
        self.ancestors.pop();
        let tree = Tree { children: children?, ..Tree::leaf(operator) };
        let problems: Vec<_> = tree
            .operator
            .children()
            .filter_map(|(task, child)| tree.misfit(task, child))
            .map(|problem| self.name_file(&tree.operator, problem))
            .collect();
        match problems.is_empty() {
            true => Ok(tree),
            false => Err(Refusal::invalid("the package does not fit its children", problems)),
        }
    }

    fn children(
        &mut self,
        rules: ChildRules,
        parent: &Operator,
        at: Option<&Location>,
        before: Option<&Tree>,
    ) -> Result<BTreeMap<String, Arc<Tree>>, Refusal> {
        let (triggers, managers): (Vec<_>, Vec<_>) =
            parent.children().partition(|(_, child)| child.only_triggers());
        let mut children = BTreeMap::<String, Arc<Tree>>::new();
        for (task, child) in managers.iter().chain(&triggers) {
            // A task that only triggers has no say in the version of a child that another looks after.
            let is_same = |other: &Child| {
                child.only_triggers()
                    && (&other.package, &other.instance_name) == (&child.package, &child.instance_name)
            };
            let tree = match managers
                .iter()
                .find(|(_, other)| is_same(other))
                .and_then(|(manager, _)| children.get(&manager.name))
            {
                Some(tree) => tree.clone(),
                None => self.child(rules, at, task, child, before).map_err(|refusal| match refusal.kind {
                    RefusalKind::InvalidPackage => refusal,
                    _ => refusal.within(&format!("task {:?} of {}", task.name, parent.listing.name)),
                })?,
            };
            children.insert(task.name.clone(), tree);
        }
        Ok(children)
    }

    /// `parent` is `None` for a package that comes from the store, and has no folder.
    fn child(
        &mut self,
        rules: ChildRules,
        parent: Option<&Location>,
        task: &Task,
        child: &Child,
        before: Option<&Tree>,
    ) -> Result<Arc<Tree>, Refusal> {
        let given = match parent {
            _ if !child.is_path() => None,
            Some(parent) => {
                let missing = |problem: Problem| Refusal::new(RefusalKind::NoPackage, problem.to_string());
                let (offer, _) = self.given(parent.join(&child.package).map_err(missing)?)?;
                Some(offer)
            }
            None => before.and_then(|before| before.children.get(&task.name)).map(Offer::pinned),
        };
        let name = given.as_ref().map_or(&child.package, |given| &given.listing.name).clone();
        let mut namesakes = before.iter().flat_map(|tree| {
            tree.operator.children().filter_map(|(task, old)| Some((old, tree.children.get(&task.name)?)))
        });
        let installed = namesakes
            .find(|(old, tree)| {
                old.instance_name == child.instance_name && tree.operator.listing.name == name
            })
            .map(|(_, tree)| tree);

        // Whether a child may go down is judged later, by the version that it really has.
        let allowed = ResolveOptions { allow_downgrade: true, ..rules.allowed };
        let mut candidates =
            self.candidates(rules.catalogs, &name, given, installed, &child.versions, allowed)?;
        let step = |candidates: &Candidates, option: usize| {
            installed?.operator.listing.step_to(&candidates.offers[option].listing)
        };
        let option = self.highest_that_loads(&mut candidates, |candidates| {
            let within_limit = candidates.fitting().find(|option| {
                rules.limit.is_some()
                    && step(candidates, *option) <= rules.limit
                    && !candidates.is_skipped(*option)
            });
            within_limit.map_or_else(|| candidates.choose("", &[]), Ok)
        })?;
        self.resolve_hops(rules, &candidates.hops(option), installed)
    }

    /// The versions to choose from, for a package that is `given`, or else is to be found by name.
    pub fn candidates(
        &mut self,
        catalogs: &[String],
        name: &str,
        given: Option<Offer>,
        installed: Option<&Arc<Tree>>,
        policy: &phaseline_plans::version::Policy,
        allowed: ResolveOptions,
    ) -> Result<Candidates, Refusal> {
        let Some(given) = given else {
            let offers = self.catalogs.versions(catalogs, name)?;
            if offers.is_empty() && installed.is_none() {
                return Err(self.catalogs.unknown(catalogs, name));
            }
            let mut candidates = Candidates::new(offers.to_vec(), installed, policy, allowed);
            candidates.shun_pre_releases(policy);
            return Ok(candidates);
        };
        // The catalogs are needed only if the way to it leads through other versions.
        let from = installed.map(|tree| &tree.operator.listing);
        let to = given.listing.clone();
        let is_far = from.is_some_and(|from| {
            (from.has_edges() || to.has_edges()) && from.is_below(&to) && !to.follows(from)
        });
        let mut offers = if is_far && !allowed.ignore_edges {
            self.catalogs.versions(catalogs, name)?.to_vec()
        } else {
            Vec::new()
        };
        offers.retain(|offer| offer.listing.is_below(&to));
        offers.push(given);
        let mut candidates =
            Candidates::new(offers, installed, policy, ResolveOptions { keep_pinned: false, ..allowed });
        candidates.demand(
            RefusalKind::Constraints,
            format!("the package that was given, {}", to.release()),
            |_, listing| listing.is(&to),
        );
        Ok(candidates)
    }

    fn load(&mut self, offer: &Offer) -> Result<(Arc<Operator>, Option<Location>), Refusal> {
        if let Origin::Pinned(tree) = &offer.origin {
            return Ok((tree.operator.clone(), None));
        }
        let location = self.catalogs.open(offer)?;
        let operator = self.operator(&location)?;
        // The choice rested on the listing, so a package that says otherwise is not what was chosen.
        if !operator.listing.is(&offer.listing) || operator.listing.declares != offer.listing.declares {
            let message = format!(
                "{} is not the {} that its catalog lists; the index may be out of date",
                location.file(location.manifest_file()),
                offer.listing
            );
            return Err(Refusal::new(RefusalKind::Unavailable, message));
        }
        Ok((operator, Some(location)))
    }

    fn operator(&mut self, location: &Location) -> Result<Arc<Operator>, Refusal> {
        let package = self.catalogs.package(location)?;
        if let Some((operator, _)) = self.read.get(package.digest()) {
            return Ok(operator.clone());
        }
        let operator = match self.settings.packages.get(package.digest()) {
            Some(operator) if self.has_the_kinds_of(&operator) => operator,
            _ => {
                let operator = Arc::new(compiled(&package, location, &self.settings.kinds)?);
                self.settings.packages.share(&operator);
                operator
            }
        };
        self.read.insert(package.digest().to_owned(), (operator.clone(), location.clone()));
        Ok(operator)
    }

    /// A package in the cache may come from the store, where another program's task kinds are taken on trust.
    fn has_the_kinds_of(&self, operator: &Operator) -> bool {
        operator.tasks().all(|(_, task)| match &task.spec {
            TaskSpec::Custom { kind, spec } => self.settings.kinds.check(kind, spec) == Some(Ok(())),
            _ => true,
        })
    }
}

//! What a check watches and reads.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

use super::check::AdmissionCheck;
use super::snapshot::{CheckSnapshot, Configured, Subject, Unusable};
use super::views::{CheckObject, CheckedWorkload, Reservations};
use crate::kueue::{KueueVersion, Workload};
use crate::object::{ApiResource, Gvk};
use crate::reconcile::{
    Cache, Declaration, Index, Key, Observed, Permission, Plan, ReadError, Reader, ReconcileError,
    Reconciler, View, Watch, async_trait,
};

/// The tags of keys that name an `AdmissionCheck` object, and parameters. A Workload's has none.
const CHECK: &str = "check";
const ACCOUNT: &str = "account";

/// For the events that lead to a look at every Workload of a check.
const BURST: Duration = Duration::from_millis(100);

const BY_CHECK: Index<CheckedWorkload> = Index::new("check", |workload| workload.checks.to_vec());
const HELD_BY_CHECK: Index<CheckedWorkload> = Index::new("held", |workload| {
    let checks = workload.checks.iter().filter(|_| workload.held.is_some());
    checks.cloned().collect()
});

/// Runs an [`AdmissionCheck`]: keeps the condition `Active` of its objects, and writes its answers
/// to their Workloads.
#[derive(Debug)]
#[must_use]
pub struct CheckReconciler<C> {
    check: C,
    sources: Sources,
}

impl<C: AdmissionCheck> CheckReconciler<C> {
    /// A reconciler for `check`.
    pub fn new(check: C) -> Self {
        let sources = Sources {
            controller_name: check.controller_name().to_owned(),
            parameters_kind: check.parameters_kind(),
            version: KueueVersion::default(),
        };
        Self { check, sources }
    }

    /// Speaks this version of Kueue's API instead of v1beta2.
    pub fn kueue_version(mut self, version: KueueVersion) -> Self {
        self.sources.version = version;
        self
    }
}

#[async_trait]
impl<C: AdmissionCheck> Reconciler for CheckReconciler<C> {
    type Snapshot = CheckSnapshot<C::Parameters>;

    fn declare(&self) -> Declaration {
        let (workloads, checks) = (self.sources.workloads(), self.sources.checks());
        let parameters = self.sources.parameters::<C::Parameters>();
        let [a, b, c, d] = std::array::from_fn(|_| self.sources.clone());
        let declaration = Declaration::new(&self.sources.controller_name)
            .watch_changes(&workloads, move |change, cache| {
                let is_ours = |it: &&Observed<_>| a.holding(it, cache).next().is_some();
                Vec::from_iter(change.new.filter(is_ours).map(Observed::key))
            })
            .watch_changes(
                &workloads.clone().coalescing(BURST),
                move |change, cache| {
                    let checks = change.both().flat_map(|it| b.holding(it, cache));
                    checks.filter_map(|check| b.account(&check)).collect()
                },
            )
            .watch_changes(&checks, move |change, cache| {
                let ours = change.both().filter(|check| c.is_ours(check));
                ours.flat_map(|check| c.concerned(check, cache)).collect()
            })
            .watch_changes(&parameters.coalescing(BURST), move |change, cache| {
                // Parameters that do not decode have no name here, so they may be any check's.
                let name = change.both().next().map(Observed::name);
                let checks = d
                    .ours(cache)
                    .filter(|check| name.is_none() || d.parameters_name(check).ok() == name);
                checks.flat_map(|it| d.concerned(&it, cache)).collect()
            })
            .index(&workloads, &BY_CHECK)
            .index(&workloads, &HELD_BY_CHECK)
            .permit(Permission::status(workloads.resource()))
            .permit(Permission::status(checks.resource()));
        (self.check.permissions().into_iter()).fold(declaration, Declaration::permit)
    }

    async fn observe(&self, key: &Key, cluster: &Reader<'_>) -> Result<Self::Snapshot, ReadError> {
        let sources = &self.sources;
        let configure = |check| sources.configure(check, cluster);
        Ok(CheckSnapshot(match key.tag() {
            CHECK => {
                let check = cluster.get(&sources.checks(), "", key.name())?;
                let check = check.filter(|check| sources.is_ours(check));
                check.map(configure).map(Subject::Check)
            }
            ACCOUNT => sources.books(key.name(), cluster)?,
            _ => {
                let workload = cluster.get(&sources.workloads(), key.namespace(), key.name())?;
                workload.map(|workload| Subject::Workload {
                    checks: sources.holding(&workload, cluster).map(configure).collect(),
                    workload,
                    failed_write: cluster.failed_write().cloned(),
                })
            }
        }))
    }

    fn decide(&self, seen: &Self::Snapshot, now: Timestamp) -> Result<Plan, ReconcileError> {
        let decide = |subject: &Subject<_>| subject.decide(&self.check, self.sources.version, now);
        Ok(seen.0.as_ref().map(decide).unwrap_or_default())
    }
}

type SeenCheck = Arc<Observed<CheckObject>>;

/// Which objects are a check's.
#[derive(Clone, Debug)]
struct Sources {
    controller_name: String,
    parameters_kind: Option<ApiResource>,
    version: KueueVersion,
}

impl Sources {
    fn workloads(&self) -> Watch<CheckedWorkload> {
        Watch::new(self.version.resource::<Workload>())
    }

    fn checks(&self) -> Watch<CheckObject> {
        let gvk = Gvk::from_static(self.version.api_version(), "AdmissionCheck");
        Watch::new(ApiResource::new(gvk, "admissionchecks"))
    }

    fn parameters<P: View>(&self) -> Watch<P> {
        let kind = self.parameters_kind.clone();
        Watch::new(kind.unwrap_or_else(|| self.checks().resource().clone()))
    }

    fn is_ours(&self, check: &CheckObject) -> bool {
        check.spec.controller_name == self.controller_name
    }

    fn ours(&self, cache: &Cache) -> impl Iterator<Item = SeenCheck> {
        let all = cache.list(&self.checks(), "").into_iter().flatten();
        all.filter(|check| self.is_ours(check))
    }

    /// Our checks of a Workload, if it holds quota.
    fn holding(
        &self,
        workload: &CheckedWorkload,
        cache: &Cache,
    ) -> impl Iterator<Item = SeenCheck> {
        let names = workload.checks.iter().filter(|_| workload.held.is_some());
        let checks = names.filter_map(|name| cache.get(&self.checks(), "", name).ok()?);
        checks.filter(|check| self.is_ours(check))
    }

    fn parameters_name<'a>(&self, check: &'a Observed<CheckObject>) -> Result<&'a str, Unusable> {
        let kind = self.parameters_kind.as_ref().map(ApiResource::gvk);
        let problem = match (kind, &check.spec.parameters) {
            (None, None) => return Ok(check.name()),
            (Some(gvk), Some(named))
                if named.api_group == gvk.group() && named.kind == gvk.kind() =>
            {
                return Ok(&named.name);
            }
            (None, Some(_)) => "remove spec.parameters: this check takes none".to_owned(),
            (Some(gvk), _) => format!(
                "spec.parameters must have the apiGroup {:?} and the kind {:?}",
                gvk.group(),
                gvk.kind()
            ),
        };
        Err(Unusable::BadParametersRef(problem))
    }

    fn account(&self, check: &Observed<CheckObject>) -> Option<Key> {
        Some(Key::new("", self.parameters_name(check).ok()?).tagged(ACCOUNT))
    }

    /// The keys that a change to a check, or to its parameters, concerns.
    fn concerned(&self, check: &Observed<CheckObject>, cache: &Cache) -> Vec<Key> {
        let held = cache.lookup(&self.workloads(), &HELD_BY_CHECK, "", check.name());
        let workloads = held.into_iter().flatten().map(|workload| workload.key());
        let own = [check.key().tagged(CHECK)].into_iter();
        own.chain(self.account(check)).chain(workloads).collect()
    }

    fn configure<P: View>(&self, object: SeenCheck, cache: &Cache) -> Configured<P> {
        let watch = self.parameters();
        let parameters = self.parameters_name(&object).and_then(|name| {
            let found = cache.get(&watch, "", name);
            let found = found.map_err(|error| Unusable::BadConfig(error.to_string()))?;
            found.ok_or_else(|| {
                let kind = watch.resource().gvk().kind();
                Unusable::BadParametersRef(format!("there is no cluster-scoped {kind} {name:?}"))
            })
        });
        Configured { object, parameters }
    }

    /// The parameters of this name, with the Workloads of all checks that share them.
    fn books<P: View>(&self, name: &str, cache: &Cache) -> Result<Option<Subject<P>>, ReadError> {
        // The condition `Active` reports parameters that do not decode.
        let Ok(Some(parameters)) = cache.get(&self.parameters(), "", name) else {
            return Ok(None);
        };
        let mut named = Vec::new();
        for check in self.ours(cache) {
            if self.parameters_name(&check).is_ok_and(|own| own == name) {
                named.extend(cache.lookup(&self.workloads(), &BY_CHECK, "", check.name())?);
            }
        }
        let by_uid = named.into_iter().map(|it| (it.uid().to_owned(), it));
        Ok(Some(Subject::Account {
            parameters,
            workloads: Reservations(by_uid.collect()),
        }))
    }
}

//! A small reconciler that can be built with one of several classic mistakes.

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use workload_core::object::ApiResource;
use workload_core::reconcile::{
    Declaration, Key, Observed, Permission, Plan, ReadError, Reader, ReconcileError, Reconciler,
    Selector, Verb, Watch, Write, async_trait,
};

pub(crate) const SOURCES: ApiResource =
    ApiResource::from_static("example.com/v1", "Source", "sources");
pub(crate) const COPIES: ApiResource = ApiResource::from_static("example.com/v1", "Copy", "copies");
const FINALIZER: &str = "example.com/copy";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Mistake {
    None,
    /// Removes the finalizer before it deletes the copy.
    ReleasesFirst,
    /// Lets the server name the copy, so that a second creation succeeds.
    GeneratesName,
    /// Believes the cache when it says that there is no copy to delete.
    TrustsCache,
    IgnoresCopies,
    AlwaysWrites,
    NeverSettles,
    KeepsFinalizer,
    LacksPermission,
    /// Sound, but asks the server so often that few passes survive an outage.
    ReadsOften,
    Panics,
}

/// Keeps a Copy of each Source's spec, and deletes it with the Source.
pub(crate) struct Mirror {
    mistake: Mistake,
    sources: Watch<Value>,
    copies: Watch<Value>,
}

impl Mirror {
    pub(crate) fn new(mistake: Mistake) -> Self {
        Self {
            mistake,
            sources: Watch::new(SOURCES),
            copies: Watch::new(COPIES).selecting(Selector::all().exists("source")),
        }
    }

    fn clean_up(&self, source: &Observed<Value>, copies: &[Arc<Observed<Value>>]) -> Plan {
        let deletions: Plan = copies
            .iter()
            .map(|copy| Write::delete(copy.pinned()))
            .collect();
        let release = Write::patch(source.pinned(), json!({"metadata": {"finalizers": null}}));
        match self.mistake {
            Mistake::KeepsFinalizer => deletions,
            Mistake::ReleasesFirst => Plan::new().then(release).and(deletions),
            _ => deletions.then(release),
        }
    }

    fn new_copy(&self, source: &Observed<Value>) -> Write {
        let naming = match self.mistake {
            Mistake::GeneratesName => "generateName",
            _ => "name",
        };
        Write::create(json!({
            "apiVersion": "example.com/v1",
            "kind": "Copy",
            "metadata": {
                "namespace": source.namespace(),
                naming: source.name(),
                "labels": {"source": source.name()},
            },
            "spec": source["spec"],
        }))
    }
}

#[async_trait]
impl Reconciler for Mirror {
    type Snapshot = Option<(Arc<Observed<Value>>, Vec<Arc<Observed<Value>>>)>;

    fn declare(&self) -> Declaration {
        let mistake = self.mistake;
        let source_of = move |copy: &Observed<Value>| {
            let name = copy["metadata"]["labels"]["source"].as_str();
            let name = name.filter(|_| mistake != Mistake::IgnoresCopies);
            Vec::from_iter(name.map(|name| Key::new(copy.namespace(), name)))
        };
        let verbs = [Verb::Create, Verb::Patch, Verb::Delete];
        let declaration = Declaration::new("mirror")
            .watch(&self.sources, |source| vec![source.key()])
            .watch(&self.copies, source_of)
            .permit(Permission::new(&SOURCES, [Verb::Patch]))
            .permit(Permission::new(&COPIES, verbs));
        match mistake {
            Mistake::LacksPermission => declaration,
            _ => declaration.permit(Permission::status(&SOURCES)),
        }
    }

    async fn observe(&self, key: &Key, cluster: &Reader<'_>) -> Result<Self::Snapshot, ReadError> {
        let Some(source) = cluster.get(&self.sources, key.namespace(), key.name())? else {
            return Ok(None);
        };
        if self.mistake == Mistake::ReadsOften {
            for _ in 0..20 {
                let all = Selector::all();
                cluster.list_live::<Value>(SOURCES.gvk(), "", &all).await?;
            }
        }
        let copies = if source.is_deleting() && self.mistake != Mistake::TrustsCache {
            let own = Selector::all().equals("source", key.name());
            let live = cluster
                .list_live(COPIES.gvk(), key.namespace(), &own)
                .await?;
            live.into_iter().map(Arc::new).collect()
        } else {
            cluster.list(&self.copies, key.namespace())?
        };
        Ok(Some((source, copies)))
    }

    fn decide(&self, seen: &Self::Snapshot, now: Timestamp) -> Result<Plan, ReconcileError> {
        let Some((source, copies)) = seen else {
            return Ok(Plan::new());
        };
        assert!(self.mistake != Mistake::Panics, "out of ideas");
        if source.is_deleting() {
            return Ok(self.clean_up(source, copies));
        }
        let mut plan = Plan::new();
        if source["metadata"]["finalizers"].is_null() {
            let patch = json!({"metadata": {"finalizers": [FINALIZER]}});
            plan.push(Write::patch(source.pinned(), patch));
        }
        match copies.first() {
            None => plan.push(self.new_copy(source)),
            Some(copy) if copy["spec"] != source["spec"] => {
                plan.push(Write::patch(copy.pinned(), json!({"spec": source["spec"]})));
            }
            Some(_) => {}
        }
        let status = match self.mistake {
            Mistake::NeverSettles => {
                json!({"seen": source.pinned().resource_version, "at": now.as_second()})
            }
            _ => json!({"copied": source["spec"]}),
        };
        if source["status"] != status || self.mistake == Mistake::AlwaysWrites {
            plan.push(Write::patch_status(source.pinned(), status));
        }
        Ok(plan)
    }
}

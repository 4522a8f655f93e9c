//! Reads that go past the cache.

use std::sync::Arc;

use k8s_openapi::api::authentication::v1::UserInfo;
use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use workload_core::admission::{FieldError, Operation, Request, Response, Route, Webhook};
use workload_core::object::{ApiResource, Gvk, MetadataOnly, ObjectRef};
use workload_core::reconcile::{
    AccessQuery, Declaration, Key, Observed, Permission, Plan, ReadError, Reader, ReconcileError,
    Reconciler, Selector, Verb, Watch, Write, async_trait,
};

use crate::support::{WIDGETS, Widget, cluster, reconciled, run, widget};

const MAPS: ApiResource = ApiResource::from_static("v1", "ConfigMap", "configmaps");
const REVIEWS: ApiResource = ApiResource::from_static(
    "authorization.k8s.io/v1",
    "SubjectAccessReview",
    "subjectaccessreviews",
);

/// Denies every widget, with a report of what it could read.
struct Inspector;

#[async_trait]
impl Webhook for Inspector {
    fn route(&self) -> Route {
        Route::validating(WIDGETS, [Operation::Create])
    }

    fn declare(&self) -> Declaration {
        Declaration::new("inspector")
            .read(&Watch::<MetadataOnly>::new(MAPS))
            .permit(Permission::new(&MAPS, [Verb::Get]))
            .permit(Permission::new(&REVIEWS, [Verb::Create]))
    }

    async fn review(&self, request: &Request, cluster: &Reader<'_>) -> Result<Response, ReadError> {
        let (maps, unserved, ns) = (
            MAPS.gvk().clone(),
            Gvk::new("no.io/v1", "No"),
            &request.namespace,
        );
        let mut found = Vec::new();
        for (gvk, name) in [
            (&maps, "m0"),
            (&maps, "absent"),
            (&maps, "../secrets"),
            (&maps, "m0?x="),
            (&unserved, "m0"),
        ] {
            let object = ObjectRef::namespaced(gvk.clone(), ns, name);
            found.push(cluster.get_live::<MetadataOnly>(&object).await?.is_some());
        }
        let mut listed = vec![cluster.list(&Watch::<MetadataOnly>::new(MAPS), ns)?.len()];
        for selector in [Selector::all(), Selector::all().equals("n", "7")] {
            listed.push(
                cluster
                    .list_live::<MetadataOnly>(&maps, ns, &selector)
                    .await?
                    .len(),
            );
        }
        let mut allowed = Vec::new();
        let nobody = UserInfo {
            username: Some("nobody".to_owned()),
            ..UserInfo::default()
        };
        for user in [request.user_info.clone(), nobody] {
            let query = AccessQuery::new(user, Verb::Create, MAPS, ns);
            allowed.push(cluster.is_allowed(&query).await?);
        }
        let nodes = cluster.discover(&Gvk::new("v1", "Node")).await?.unwrap();
        let (plural, scope) = (nodes.resource.plural(), nodes.scope);
        let report = format!("{found:?} {listed:?} {allowed:?} {plural} {scope:?}");
        Ok(Response::validated([FieldError::forbidden("", report)]))
    }
}

#[tokio::test]
async fn live_reads_find_what_is_there_across_pages() {
    let (plane, ns) = cluster().await;
    for n in 0..201 {
        let metadata = json!({"name": format!("m{n}"), "labels": {"n": n.to_string()}});
        let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
        ns.create(&map).await.unwrap();
    }
    let _operator = run(plane, &ns, |o| o.webhook(Inspector)).await;
    let refusal = ns.create(&widget("a", 1)).await.unwrap_err();
    let expected = "[true, false, false, false, false] [201, 201, 1] [true, false] nodes Cluster";
    assert!(
        refusal.status().unwrap().message.ends_with(expected),
        "{refusal:?}"
    );
}

/// Writes once how many maps are beside a widget. Only a live read finds any.
struct Counter;

#[async_trait]
impl Reconciler for Counter {
    type Snapshot = (Option<Arc<Observed<Widget>>>, usize);

    fn declare(&self) -> Declaration {
        Declaration::new("counter")
            .watch(&Watch::<Widget>::new(WIDGETS), |widget| vec![widget.key()])
            .permit(Permission::new(&MAPS, [Verb::List]))
            .permit(Permission::status(&WIDGETS))
    }

    async fn observe(&self, key: &Key, cluster: &Reader<'_>) -> Result<Self::Snapshot, ReadError> {
        let widget = cluster.get(&Watch::new(WIDGETS), key.namespace(), key.name())?;
        if !cluster.is_confirming() {
            return Ok((widget, 0));
        }
        let (maps, all) = (MAPS, Selector::all());
        let live = cluster.list_live::<MetadataOnly>(maps.gvk(), key.namespace(), &all);
        Ok((widget, live.await?.len()))
    }

    fn decide(
        &self,
        (widget, maps): &Self::Snapshot,
        _: Timestamp,
    ) -> Result<Plan, ReconcileError> {
        let Some(widget) = widget.as_ref().filter(|widget| widget.status.is_none()) else {
            return Ok(Plan::new());
        };
        let write = Write::patch_status(widget.pinned(), json!({"size": maps}));
        Ok(Plan::new().then(write).confirming_live())
    }
}

#[tokio::test]
async fn a_marked_plan_is_decided_again_on_live_reads() {
    let (plane, ns) = cluster().await;
    let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "m"}});
    ns.create(&map).await.unwrap();
    let _operator = run(plane, &ns, |o| o.reconciler(Counter)).await;
    ns.create(&widget("a", 7)).await.unwrap();
    reconciled(&ns, "a", 1).await;
}

//! Reads that go past the cache.

use k8s_openapi::api::authentication::v1::UserInfo;
use serde_json::json;
use workload_core::admission::{FieldError, Operation, Request, Response, Route, Webhook};
use workload_core::object::{ApiResource, Gvk, MetadataOnly, ObjectRef};
use workload_core::reconcile::{
    AccessQuery, Declaration, Permission, ReadError, Reader, Selector, Verb, Watch, async_trait,
};

use crate::support::{WIDGETS, cluster, run, widget};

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

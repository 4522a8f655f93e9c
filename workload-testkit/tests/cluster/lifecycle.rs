use futures_util::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api,
    api::{ListParams, VersionMatch, WatchEvent, WatchParams},
};
use workload_testkit::{Component, ControlPlane, Error};

use crate::{config_map, holds, pod, wait_for_pod};

#[tokio::test]
async fn data_and_kubelets_outlive_a_restart_and_history_does_not_outlive_compaction() {
    let plane = ControlPlane::builder()
        .api_server_only()
        .start()
        .await
        .unwrap();
    assert_eq!(plane.pid(Component::Scheduler), None);
    assert_eq!(plane.pid(Component::ControllerManager), None);
    let ns = plane.namespace().await.unwrap();
    let kept = ns.create(&config_map("kept")).await.unwrap();

    let first = plane.pid(Component::ApiServer).unwrap();
    plane.stop_api_server();
    assert_eq!(plane.pid(Component::ApiServer), None);
    assert!(ns.refresh(&kept).await.is_err());
    plane.restart_api_server().await.unwrap();
    assert_ne!(plane.pid(Component::ApiServer).unwrap(), first);
    assert_eq!(ns.refresh(&kept).await.unwrap(), kept);

    let maps = Api::<ConfigMap>::namespaced(plane.client().unwrap(), ns.name());
    let listed = maps.list(&ListParams::default()).await.unwrap();
    let version = listed.metadata.resource_version.unwrap();
    plane.compact().await.unwrap();
    let events = maps.watch(&WatchParams::default(), &version).await.unwrap();
    let event = events.boxed().try_next().await.unwrap();
    assert!(
        matches!(&event, Some(WatchEvent::Error(status)) if status.code == 410),
        "{event:?}"
    );
    let then = ListParams::default()
        .at(&version)
        .matching(VersionMatch::Exact);
    let refused = maps.list(&then).await.unwrap_err();
    assert!(
        matches!(&refused, kube::Error::Api(status) if status.code == 410),
        "{refused:?}"
    );

    let mut bound = pod("after");
    bound["spec"]["nodeName"] = "node-1".into();
    ns.create(&bound).await.unwrap();
    wait_for_pod(&ns, "after", holds("Ready")).await;

    let folder = plane.kubeconfig().parent().unwrap().to_owned();
    let address = plane.config().cluster_url.authority().unwrap().to_string();
    drop(plane);
    assert!(!folder.exists());
    std::net::TcpListener::bind(address).unwrap();
}

#[tokio::test]
async fn a_component_that_fails_has_its_log_quoted() {
    let options = ControlPlane::builder().arg(Component::ApiServer, "--no-such-flag");
    let error = options.start().await.unwrap_err();
    let Error::Process { program, log, .. } = &error else {
        panic!("{error:?}");
    };
    assert_eq!(program, "kube-apiserver");
    assert!(log.contains("unknown flag: --no-such-flag"), "{log}");
}

/// The kit starts afresh when it finds these words, so they have to be what a component says.
#[tokio::test]
async fn a_port_that_stays_taken_is_reported_in_the_end() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let flag = format!("--listen-peer-urls=http://{}", taken.local_addr().unwrap());
    let options = ControlPlane::builder().arg(Component::Etcd, flag);
    let error = options.start().await.unwrap_err().to_string();
    assert!(error.contains("address already in use"), "{error}");
}

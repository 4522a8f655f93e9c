use std::{
    future::{pending, ready},
    time::Duration,
};

use serde_json::{Map, Value, json};
use workload_testkit::{Error, Scope, eventually_within, stand_in_crd};

use crate::{config_map, shared};

fn custom(kind: &str, name: &str) -> Value {
    json!({
        "apiVersion": "example.com/v1",
        "kind": kind,
        "metadata": {"name": name},
        "spec": {"anything": [1]},
    })
}

#[tokio::test]
async fn objects_are_created_changed_listed_and_deleted_as_json() {
    let (_, ns) = shared().await;
    let mut map = config_map("settings");
    let created = ns.create(&map).await.unwrap();
    assert_eq!(created["metadata"]["namespace"], ns.name());
    let again = ns.create(&map).await.unwrap_err();
    assert!(again.status().unwrap().is_already_exists());
    assert!(
        format!("{again:?}").contains(r#""settings" already exists"#),
        "{again:?}"
    );

    map["data"]["a"] = "2".into();
    ns.apply(&map).await.unwrap();
    ns.patch(&map, &json!({"metadata": {"labels": {"tier": "gold"}}}))
        .await
        .unwrap();
    ns.create(&config_map("other")).await.unwrap();
    let listed = ns
        .list("v1", "ConfigMap", "tier in (gold, silver)")
        .await
        .unwrap();
    assert_eq!(listed, [ns.refresh(&map).await.unwrap()]);
    assert_eq!(listed[0]["data"]["a"], "2");

    ns.delete(&listed[0]).await.unwrap();
    ns.dry_run(&map).await.unwrap();
    assert_eq!(ns.find("v1", "ConfigMap", "settings").await.unwrap(), None);
}

#[tokio::test]
async fn a_name_never_addresses_anything_else() {
    let (_, ns) = shared().await;
    let kept = ns.create(&config_map("kept")).await.unwrap();
    for name in [
        "",
        ".",
        "..",
        "kept?x=1",
        "kept#x",
        "kept/",
        "x/../kept",
        "%6bept",
        "ke\npt",
    ] {
        assert!(ns.delete(&config_map(name)).await.is_err(), "{name:?}");
    }
    ns.refresh(&kept).await.unwrap();
    let nameless = ns
        .apply(&json!({"apiVersion": "v1", "kind": "ConfigMap"}))
        .await;
    assert!(nameless.unwrap_err().to_string().contains("/metadata/name"));
}

#[tokio::test]
async fn a_stand_in_takes_any_fields_and_keeps_status_apart() {
    let (plane, ns) = shared().await;
    let widget = custom("Widget", "first");
    let early = ns.create(&widget).await;
    assert!(matches!(early, Err(Error::UnknownKind { .. })), "{early:?}");

    let crd = stand_in_crd("example.com/v1", "Widget", Scope::Namespaced);
    tokio::try_join!(plane.install_crd(&crd), plane.install_crd(&crd)).unwrap();
    assert_eq!(ns.create(&widget).await.unwrap()["spec"], widget["spec"]);
    let ignored = ns
        .patch(&widget, &json!({"status": {"phase": "Lost"}}))
        .await;
    assert!(ignored.unwrap()["status"].is_null());
    let stored = ns.patch_status(&widget, &json!({"phase": "Up"})).await;
    assert_eq!(stored.unwrap()["status"]["phase"], "Up");

    let crd = stand_in_crd("example.com/v1", "Policy", Scope::Cluster);
    plane.install_crd(&crd).await.unwrap();
    let policy = ns.create(&custom("Policy", "global")).await.unwrap();
    assert!(policy["metadata"]["namespace"].is_null());
}

#[tokio::test]
async fn the_dependents_of_a_custom_kind_are_collected() {
    let (_, ns) = shared().await;
    let owner = ns.create(&custom("Owner", "parent")).await.unwrap();
    let mut child = config_map("child");
    child["metadata"]["ownerReferences"] = json!([{
        "apiVersion": "example.com/v1",
        "kind": "Owner",
        "name": "parent",
        "uid": owner["metadata"]["uid"],
    }]);
    ns.create(&child).await.unwrap();
    ns.delete(&owner).await.unwrap();
    ns.wait_until_gone("v1", "ConfigMap", "child")
        .await
        .unwrap();
}

#[tokio::test]
async fn a_crd_of_more_than_a_megabyte_installs() {
    let (plane, ns) = shared().await;
    let field = json!({"type": "string", "description": "word ".repeat(1000)});
    let fields: Map<_, _> = (0..250).map(|i| (format!("f{i}"), field.clone())).collect();
    let mut crd = stand_in_crd("example.com/v1", "Giant", Scope::Namespaced);
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"] = fields.into();
    plane.install_crd(&crd).await.unwrap();
    ns.create(&custom("Giant", "first")).await.unwrap();
}

#[tokio::test]
async fn a_wait_that_fails_says_what_it_last_saw() {
    let limit = Duration::from_millis(30);
    let value = || ready(Ok::<_, ()>("two of three"));
    let error = eventually_within(limit, "all pods", value, |_| false).await;
    assert_eq!(
        error.unwrap_err().to_string(),
        r#"gave up after 30ms waiting for all pods; last seen: "two of three""#
    );

    let failure = || ready(Err::<(), _>("refused"));
    let error = eventually_within(limit, "an answer", failure, |()| true).await;
    assert!(error.unwrap_err().to_string().contains("refused"));

    let error = eventually_within(limit, "an answer", pending::<Result<(), ()>>, |()| true).await;
    assert!(error.unwrap_err().to_string().contains("never returned"));
}

//! Generated definitions, as the API server judges them.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;
use workload_core::crd::Crd;
use workload_core::object::ApiResource;
use workload_testkit::Scope;

use crate::shared;

#[derive(Default, Serialize, JsonSchema)]
struct Lamp {
    #[serde(default)]
    spec: Spec,
}

#[derive(Default, Serialize, JsonSchema)]
#[serde(default)]
struct Spec {
    plain: Option<Plain>,
    documented: Option<Documented>,
    watts: Option<u32>,
}

#[derive(Serialize, JsonSchema)]
enum Plain {
    Warm,
}

#[derive(Serialize, JsonSchema)]
enum Documented {
    /// Bright.
    On,
    /// Dark.
    Off,
}

#[tokio::test]
async fn optional_enums_may_be_absent_or_null_but_not_wrong() {
    let (plane, ns) = shared().await;
    let lamps = ApiResource::from_static("example.com/v1", "Lamp", "lamps");
    let crd = Crd::new::<Lamp>(lamps, Scope::Namespaced).to_json();
    plane.install_crd(&crd).await.unwrap();

    let lamp = |spec| json!({"apiVersion": "example.com/v1", "kind": "Lamp", "metadata": {"name": "a"}, "spec": spec});
    for documented in [None, Some(Documented::On), Some(Documented::Off)] {
        let plain = documented.is_some().then_some(Plain::Warm);
        let spec = json!(Spec {
            plain,
            documented,
            watts: None
        });
        let stored = ns.dry_run(&lamp(spec.clone())).await.unwrap();
        assert_eq!(stored["spec"]["documented"], spec["documented"]);
    }
    let refused = ns.dry_run(&lamp(json!({"documented": "Dim"}))).await;
    assert!(
        refused
            .unwrap_err()
            .to_string()
            .contains("Unsupported value")
    );
}

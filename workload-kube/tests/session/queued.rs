//! Applying an object that an integration has started.

use serde_json::{Value, json};
use workload_core::kueue::{JobDescription, JobKind, Options};
use workload_core::object::Gvk;
use workload_core::session::{Applied, GenericRuntime};
use workload_kube::operator::Operator;
use workload_testkit::kueue::{API_VERSION, Flavor, stand_in_crds};
use workload_testkit::{ControlPlane, Scope, stand_in_crd};

use crate::support::{Bench, session, yaml};

#[tokio::test]
async fn an_admitted_cluster_stays_admitted_and_a_waiting_one_suspended() {
    let plane = ControlPlane::builder().crds(stand_in_crds()).shared();
    let bench = Bench::on(plane.await.unwrap().clone()).await;
    let crd = stand_in_crd("ray.io/v1", "RayCluster", Scope::Namespaced);
    bench.cluster.install_crd(&crd).await.unwrap();
    let namespace = bench.ns().to_owned();
    let operator = bench.cluster.run_operator(move || {
        let kind = JobDescription::known(&Gvk::new("ray.io/v1", "RayCluster")).unwrap();
        let operator = Operator::new().namespace(&namespace);
        operator.queue_jobs(JobKind::declared(kind), Options::new())
    });
    let _operator = operator.await.unwrap();

    let template = "{spec: {nodeSelector: {disk: fast}, tolerations: [{key: own, operator: Exists}], \
                    containers: [{name: ray, image: i, resources: {requests: {cpu: '1'}}}]}}";
    let cluster = |note: &str| {
        let object = yaml(&format!(
            "{{apiVersion: ray.io/v1, kind: RayCluster, metadata: {{name: r, annotations: {{note: {note}}}, \
             labels: {{kueue.x-k8s.io/queue-name: main}}}}, spec: {{suspend: true, headGroupSpec: \
             {{template: {template}}}, workerGroupSpecs: [{{groupName: w, replicas: 1, template: {template}}}]}}}}"
        ));
        let runtime = GenericRuntime::from_object(session("demo"), object);
        runtime.infer().unwrap()
    };
    let live = async |accept: fn(&Value) -> bool| {
        let found = bench
            .objects
            .wait_for("ray.io/v1", "RayCluster", "r", accept);
        found.await.unwrap()
    };
    bench.apply(&cluster("a")).await.unwrap();
    assert_eq!(bench.apply(&cluster("b")).await.unwrap(), Applied::Updated);
    assert_eq!(live(|_| true).await["spec"]["suspend"], true);

    let one = |all: &[Value]| all.len() == 1;
    let workloads = bench
        .objects
        .wait_for_list(API_VERSION, "Workload", "", one);
    let flavor = Flavor::new("spot").node_label("pool", "spot");
    let (workloads, flavor) = (workloads.await.unwrap(), flavor.toleration("spot", "yes"));
    bench
        .objects
        .admit_on(&workloads[0], &flavor)
        .await
        .unwrap();
    let admitted = live(|it| it["spec"]["suspend"] == false).await;
    assert_eq!(
        admitted["spec"]["workerGroupSpecs"][0]["template"]["spec"]["nodeSelector"],
        json!({"disk": "fast", "pool": "spot"})
    );

    let writes = bench.writes();
    assert_eq!(
        bench.apply(&cluster("b")).await.unwrap(),
        Applied::Unchanged
    );
    assert_eq!(bench.writes(), writes);
    assert_eq!(bench.apply(&cluster("c")).await.unwrap(), Applied::Updated);
    let edited = live(|it| it["metadata"]["annotations"]["note"] == "c").await;
    assert_eq!(edited["spec"], admitted["spec"]);
    assert_eq!(
        edited["metadata"]["generation"],
        admitted["metadata"]["generation"]
    );
}

use std::time::Duration;

use serde_json::{Value, json};
use workload_appwrapper::v1beta1::CapacityReconciler;
use workload_core::object::Gvk;
use workload_testkit::simulation::{Cluster, Script, Simulation};

use crate::support::{Edit, INFO, cluster_info, in_team, labels_of, node, object};

fn measured(objects: impl IntoIterator<Item = Value>) -> Simulation {
    let empty = Simulation::new()
        .reconciler(CapacityReconciler::new)
        .heartbeat(INFO);
    objects
        .into_iter()
        .fold(empty.object(cluster_info()), Simulation::object)
}

fn capacity(cluster: &Cluster) -> Value {
    cluster.list(&INFO)[0]["status"]["capacity"].clone()
}

fn cpus(count: u32) -> Value {
    json!({"name": "main", "resources": {"requests": {"cpu": count}}})
}

fn bound(name: &str, node: &str, cpu: u32) -> Value {
    in_team(object("v1", "Pod", name))
        .with("spec", json!({"nodeName": node, "containers": [cpus(cpu)]}))
}

#[test]
fn only_usable_nodes_and_their_live_foreign_pods_count() {
    let sized = |name| node(name, json!({"cpu": 8, "memory": "8Gi"}));
    let tainted =
        |name, effect| sized(name).with("spec.taints", json!([{"key": "a", "effect": effect}]));
    let cluster = measured([
        sized("plain"),
        tainted("reluctant", "PreferNoSchedule"),
        tainted("closed", "NoSchedule"),
        tainted("draining", "NoExecute"),
        sized("cordoned").with("spec.unschedulable", true),
        bound("counted", "plain", 1),
        bound("elsewhere", "cordoned", 2),
        bound("unbound", "", 2),
        bound("ended", "plain", 2).with("status.phase", "Succeeded"),
        bound("wrapped", "plain", 2).with("metadata.labels", labels_of("a")),
    ]);
    assert_eq!(
        capacity(&cluster.run().unwrap()),
        json!({"cpu": "15", "memory": "17179869184"})
    );
}

#[test]
fn a_large_init_container_counts_and_the_capacity_may_be_negative() {
    let pod = bound("init", "small", 1).with("spec.initContainers", json!([cpus(4)]));
    let cluster = measured([node("small", json!({"cpu": 3})), pod])
        .run()
        .unwrap();
    assert_eq!(capacity(&cluster), json!({"cpu": "-1"}));
}

#[test]
fn a_lost_node_takes_its_resources_along_at_the_next_minute() {
    let admin = Script::new()
        .wait(Duration::from_secs(5))
        .then("remove a node", |cluster| {
            cluster.delete(&cluster.require(&Gvk::new("v1", "Node"), "", "fpga")?)
        });
    let nodes = [
        node("plain", json!({"cpu": 1})),
        node("fpga", json!({"fpga": 1})),
    ];
    let cluster = measured(nodes).actor(admin).run().unwrap();
    assert_eq!(capacity(&cluster), json!({"cpu": "1"}));

    let start = cluster.history()[0].time();
    let writes = cluster
        .history()
        .iter()
        .filter(|change| change.author() == "mcad-capacity");
    let seconds: Vec<_> = writes
        .take(3)
        .map(|change| change.time().duration_since(start).as_secs())
        .collect();
    assert_eq!(seconds, [0, 60, 120]);
}

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use workload_kaiwo::GpuShape;

use super::*;

fn figures(spec: Value, nodes: &[Value]) -> (KaiwoService, ClusterContext) {
    let service = KaiwoService::from_json(&manifest(spec)).unwrap();
    let cluster = context(&service, &KaiwoConfigSpec::default(), nodes);
    (service, cluster)
}

fn shape(spec: Value, nodes: &[Value]) -> (u32, u32) {
    let (service, cluster) = figures(spec, nodes);
    let shape = GpuShape::of(&service.spec.common, &cluster.gpus).unwrap();
    (shape.replicas, shape.gpus_per_replica)
}

fn pooled(name: &str, pool: &str, allocatable: u32) -> Value {
    merged(
        node(name, allocatable),
        json!({"metadata": {"labels": {"kaiwo/nodepool": pool}}}),
    )
}

#[test]
fn gpus_decide_replicas_cpu_and_memory() {
    // vendor, the second node's GPUs, gpus, replicas, gpusPerReplica; replicas, GPUs, CPUs, GiB
    for (vendor, second, [gpus, replicas, each], [pods, per, cpu, memory]) in [
        ("amd", 8, [0, 3, 0], [3, 0, 2, 16]),
        ("amd", 8, [1, 1, 0], [1, 1, 4, 32]),
        ("amd", 8, [8, 1, 0], [1, 8, 32, 256]),
        ("amd", 8, [14, 1, 0], [2, 7, 28, 224]),
        ("amd", 8, [9, 1, 0], [2, 5, 20, 160]),
        ("amd", 8, [6, 3, 0], [1, 6, 24, 192]),
        ("amd", 8, [0, 4, 2], [4, 2, 8, 64]),
        ("amd", 8, [16, 1, 4], [1, 4, 16, 128]),
        ("amd", 8, [17, 1, 0], [3, 6, 24, 192]),
        ("amd", 8, [0, 1, 12], [1, 12, 48, 384]),
        ("amd", 4, [8, 1, 0], [2, 4, 16, 128]),
        ("nvidia", 8, [1, 1, 0], [1, 1, 4, 32]),
        ("amd", 8, [4, 0, 0], [0, 0, 2, 16]),
    ] {
        let spec = json!({"gpuVendor": vendor, "gpus": gpus, "replicas": replicas, "gpusPerReplica": each});
        let (service, cluster) = figures(spec.clone(), &[node("a", 8), node("b", second)]);
        let built =
            handler::for_service(service).build_desired(&KaiwoConfigSpec::default(), &cluster);
        let built = built.unwrap();
        let mut expected = json!({"cpu": cpu.to_string(), "memory": format!("{memory}Gi")});
        if per > 0 {
            expected[format!("{vendor}.com/gpu")] = per.to_string().into();
        }
        let container = &pod_spec(&built)["containers"][0];
        assert_eq!(built["spec"]["replicas"], pods, "{spec}");
        assert_eq!(container["resources"], guaranteed(&expected), "{spec}");
        let counts = [
            ("NUM_GPUS", pods * per),
            ("NUM_REPLICAS", pods),
            ("NUM_GPUS_PER_REPLICA", per),
        ];
        let counts = counts.map(|(name, count)| json!({"name": name, "value": count.to_string()}));
        assert_eq!(container["env"], json!(counts), "{spec}");
    }
}

#[test]
fn a_node_counts_by_its_pool_label_or_else_by_what_it_can_allocate() {
    let nodes = [
        pooled("labelled", "amd-mi300x-8gpu-201core-1813gi", 6),
        pooled("other-vendor", "nvidia-h100-8gpu-201core-1813gi", 0),
        pooled("empty", "amd-mi300x-0gpu-8core-32gi", 0),
        pooled("cpu", "cpu-only-8core-32gi", 0),
        node("unlabelled", 2),
        node("none", 0),
    ];
    let (_, cluster) = figures(json!({"gpuVendor": "AMD"}), &nodes);
    assert_eq!(
        cluster.gpus.nodes().collect::<Vec<_>>(),
        [("labelled", 8), ("unlabelled", 2)]
    );
    assert_eq!(
        figures(json!({"gpuVendor": "adm"}), &nodes).1.gpus.total(),
        0
    );
}

#[test]
fn replicas_fit_what_nodes_can_allocate_while_that_is_enough() {
    let nodes = [
        pooled("a", "amd-mi300x-8gpu", 8),
        pooled("b", "amd-mi300x-8gpu", 6),
    ];
    assert_eq!(shape(json!({"gpus": 8}), &nodes), (2, 4));
    assert_eq!(shape(json!({"gpus": 16}), &nodes), (2, 8));
    assert_eq!(shape(json!({"gpus": 16}), &[]), (1, 16));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn the_fewest_replicas_that_fit_every_node_get_all_the_gpus(gpus in 1..200_u32, a in 1..17_u32, b in 1..17_u32) {
        let (replicas, each) = shape(json!({"gpus": gpus}), &[node("a", a), node("b", b)]);
        prop_assert!(each <= a.min(b));
        prop_assert!((gpus..gpus + replicas).contains(&(replicas * each)));
        prop_assert!((replicas - 1) * a.min(b) < gpus);
    }
}

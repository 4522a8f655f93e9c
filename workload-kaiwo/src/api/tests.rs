use serde_json::json;

use super::*;

#[test]
fn absent_and_null_fields_get_the_defaults_of_the_crd() {
    let spec = json!({"replicas": null, "env": null, "storage": {"data": {"mountPath": null}, "huggingFace": {}}});
    let manifest = json!({"metadata": {"name": "a"}, "spec": spec, "status": null});
    let service: KaiwoService = serde_json::from_value(manifest).unwrap();
    assert_eq!(
        json!(service),
        json!({
            "apiVersion": "kaiwo.silogen.ai/v1alpha1", "kind": "KaiwoService", "metadata": {"name": "a"}, "status": {},
            "spec": {
                "gpus": 0, "replicas": 1, "gpuVendor": "amd", "ray": false, "dangerous": false,
                "storage": {"accessMode": "ReadWriteMany", "data": {"mountPath": "/workload"}, "huggingFace": {"mountPath": "/hf_cache"}},
            },
        })
    );
}

#[test]
fn unknown_statuses_and_embedded_fields_survive_a_round_trip() {
    let embedded = json!({"spec": {"newer": [1]}});
    let manifest = json!({"spec": {"deployment": embedded, "serveConfigV2": "a: 1"}, "status": {"status": "PAUSED"}});
    let service = KaiwoService::from_json(&manifest).unwrap();
    assert_eq!(
        service.status.status,
        WorkloadStatus::Other("PAUSED".to_owned())
    );
    let written = json!(service);
    assert_eq!(written["spec"]["deployment"], embedded);
    assert_eq!(written["spec"]["serveConfigV2"], "a: 1");
    assert_eq!(written["status"], manifest["status"]);
}

#[test]
fn a_config_may_spell_its_storage_group_the_old_way() {
    let config = |object| serde_json::from_value::<KaiwoConfig>(object).unwrap().spec;
    assert_eq!(
        config(json!({})).scheduling.kube_scheduler_name,
        "kaiwo-scheduler"
    );
    for group in ["storage", "data"] {
        let storage = config(json!({"spec": {group: {"defaultStorageClass": "nfs"}}})).storage;
        assert_eq!(
            (
                &*storage.default_storage_class,
                &*storage.default_hf_mount_path
            ),
            ("nfs", "/hf_cache")
        );
    }
}

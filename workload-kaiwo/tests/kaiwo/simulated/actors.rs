//! Stand-ins for the Deployment controller and KubeRay.

use workload_core::object::merge_patch;
use workload_testkit::simulation::ActorError;

use super::*;

/// The `serveConfigV2` whose application never deploys.
pub(super) const BROKEN: &str = "broken";
const REVISION: &str = "test/revision";

fn report(cluster: &mut Cluster, object: &Object, status: &Value) -> Result<(), ActorError> {
    if merge_patch(
        &object["status"],
        &merged(object["status"].clone(), status.clone()),
    )
    .is_some()
    {
        cluster.patch_status(object, status.clone())?;
    }
    Ok(())
}

fn live(cluster: &Cluster, gvk: &Gvk) -> Vec<Object> {
    cluster
        .list(gvk)
        .into_iter()
        .filter(|object| !object.is_deleting())
        .collect()
}

/// Replaces outdated pods without a surge, and counts the ready ones.
pub(super) fn deployments(cluster: &mut Cluster) -> Result<(), ActorError> {
    for deployment in live(cluster, &DEPLOYMENT) {
        let template = &deployment["spec"]["template"];
        let wanted = usize::try_from(deployment["spec"]["replicas"].as_u64().unwrap())?;
        let revision = template.to_string();
        let mut kept = Vec::new();
        for pod in live(cluster, &POD)
            .into_iter()
            .filter(|pod| pod.is_owned_by(&deployment))
        {
            if kept.len() < wanted && pod["metadata"]["annotations"][REVISION] == revision {
                kept.push(pod);
            } else {
                cluster.delete(&pod)?;
            }
        }
        for _ in kept.len()..wanted {
            let marked = json!({"metadata": {"annotations": {REVISION: revision}}});
            cluster.create(merged(pod_of(&deployment, template), marked))?;
        }
        let ready = kept.iter().filter(|pod| pod.is_true("Ready")).count();
        let generation = &deployment["metadata"]["generation"];
        report(
            cluster,
            &deployment,
            &json!({"observedGeneration": generation, "availableReplicas": ready}),
        )?;
    }
    Ok(())
}

/// Makes a RayService's pods, and deploys its application once they are ready.
pub(super) fn kuberay(cluster: &mut Cluster) -> Result<(), ActorError> {
    for ray in live(cluster, &RAY_SERVICE) {
        let pods = cluster.owned_by(&ray, &POD);
        if pods.is_empty() {
            for pod in ray_pods(&ray) {
                cluster.create(pod)?;
            }
        } else if ray["status"].is_null() && pods.iter().all(|pod| pod.is_true("Ready")) {
            let failed = json!({"pendingServiceStatus": {"applicationStatuses": {"llm": {"status": "DEPLOY_FAILED"}}}});
            let is_broken = ray["spec"]["serveConfigV2"] == BROKEN;
            cluster.patch_status(&ray, if is_broken { failed } else { ray_ready() })?;
        }
    }
    Ok(())
}

//! The Deployment that runs the operator, and what goes with it.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::installation::{Argument, Installation};
use crate::operator::OperatorError::NotDeployable;
use crate::operator::{Operator, OperatorError};

/// For what follows the passes at shutdown: the last Events, and the requests in flight.
const LAST_STEPS: Duration = Duration::from_secs(15);
const FILES: &str = "/etc/operator-files";
/// The user that distroless images call `nonroot`.
const USER: u32 = 65532;

pub(super) fn objects(
    operator: &Operator,
    installation: &Installation,
    has_webhooks: bool,
) -> Result<Vec<Value>, OperatorError> {
    let Some(image) = &installation.image else {
        return Ok(Vec::new());
    };
    check(operator, image, has_webhooks)?;
    let (name, labels) = (&installation.name, installation.labels());
    let (service, service_port) = installation.service();
    let health = operator
        .health_address()
        .map(|at| ("http", at.port(), 8080));
    let webhooks = operator.webhook_address();
    let webhooks = webhooks.map(|(at, _)| ("webhooks", at.port(), service_port));
    let ports = || webhooks.iter().chain(&health);

    let (args, files) = arguments(installation);
    let mut container = container(installation);
    container["image"] = json!(image);
    container["args"] = json!(args);
    container["ports"] = ports()
        .map(|(name, port, _)| json!({"name": name, "containerPort": port}))
        .collect();
    let template = template(operator, installation, container, &files);
    let deployment = json!({
        "replicas": 2,
        "selector": {"matchLabels": labels},
        "strategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}},
        "template": template,
    });
    let exposed =
        ports().map(|(name, _, port)| json!({"name": name, "port": port, "targetPort": name}));
    let exposed = json!({"selector": labels, "ports": exposed.collect::<Value>()});
    let budget = json!({"maxUnavailable": 1, "selector": {"matchLabels": labels}});

    let metadata = json!({"namespace": installation.namespace, "name": name, "labels": labels});
    let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": files});
    let mut objects = Vec::from_iter((!files.is_empty()).then_some(map));
    objects.extend([
        installation.object("apps/v1", "Deployment", name, &deployment),
        installation.object("v1", "Service", service, &exposed),
        installation.object("policy/v1", "PodDisruptionBudget", name, &budget),
    ]);
    Ok(objects)
}

fn check(operator: &Operator, image: &str, has_webhooks: bool) -> Result<(), OperatorError> {
    let webhooks = operator.webhook_address().map(|(address, _)| address);
    let health = operator.health_address();
    let is_hidden = |address: &SocketAddr| !address.ip().is_unspecified() || address.port() == 0;
    let problem = if image.is_empty() || image.contains(char::is_whitespace) {
        "the image's name is empty or has white space"
    } else if operator.election.is_none() {
        "two replicas need leader election"
    } else if health.is_none() {
        "its probes need a health address"
    } else if has_webhooks && webhooks.is_none() {
        "the webhooks would be registered, but have no address"
    } else if health.iter().chain(&webhooks).any(is_hidden) {
        "a pod has to listen on 0.0.0.0 or [::], with a fixed port"
    } else if health.map(|at| at.port()) == webhooks.map(|at| at.port()) {
        "health and webhooks have the same port"
    } else {
        return Ok(());
    };
    Err(NotDeployable(problem))
}

/// The container's arguments, and the files that they name.
fn arguments(installation: &Installation) -> (Vec<String>, BTreeMap<String, &str>) {
    let (mut args, mut files) = (Vec::new(), BTreeMap::new());
    for argument in &installation.args {
        let text = match argument {
            Argument::Text(text) => text.clone(),
            Argument::File { flag, contents } => {
                let name = format!("file-{}", files.len() + 1);
                let text = format!("{flag}={FILES}/{name}");
                files.insert(name, contents.as_str());
                text
            }
        };
        // The kubelet expands `$(NAME)`.
        args.push(text.replace('$', "$$"));
    }
    (args, files)
}

fn container(installation: &Installation) -> Value {
    let probe = |path: &str, period: u32, failures: u32| {
        json!({
            "httpGet": {"path": path, "port": "http"},
            "periodSeconds": period,
            "timeoutSeconds": period.min(5),
            "failureThreshold": failures,
        })
    };
    let usual =
        json!({"requests": {"cpu": "100m", "memory": "256Mi"}, "limits": {"memory": "2Gi"}});
    json!({
        "name": "operator",
        // Where a relative certificate folder is mounted.
        "workingDir": "/",
        "livenessProbe": probe("/healthz", 10, 6),
        "readinessProbe": probe("/readyz", 2, 3),
        "resources": installation.resources.as_ref().map_or(usual, |own| json!(own)),
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]},
        },
    })
}

fn template(
    operator: &Operator,
    installation: &Installation,
    mut container: Value,
    files: &BTreeMap<String, &str>,
) -> Value {
    let labels = installation.labels();
    let mut metadata = json!({"labels": labels});
    let (mut volumes, mut mounts) = (Vec::new(), Vec::new());
    if let Some((_, folder)) = operator.webhook_address() {
        let path = Path::new("/").join(folder);
        volumes.push(json!({"name": "tls", "secret": {"secretName": installation.secret()}}));
        mounts.push(json!({"name": "tls", "mountPath": path.to_string_lossy(), "readOnly": true}));
    }
    if !files.is_empty() {
        volumes.push(json!({"name": "files", "configMap": {"name": installation.name}}));
        mounts.push(json!({"name": "files", "mountPath": FILES, "readOnly": true}));
        // They are read only at the start, so a change has to replace the pods.
        let digest = hex::encode(Sha256::digest(json!(files).to_string()));
        metadata["annotations"] = json!({"checksum/files": digest});
    }
    container["volumeMounts"] = mounts.into();
    let longest =
        (operator.shutdown_grace.max(operator.webhook_drain())).saturating_add(LAST_STEPS);
    let spec = json!({
        "serviceAccountName": installation.name,
        "terminationGracePeriodSeconds": longest.as_secs().min(u32::MAX.into()),
        "securityContext": {
            "runAsNonRoot": true,
            "runAsUser": USER,
            "runAsGroup": USER,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "topologySpreadConstraints": [{
            "maxSkew": 1,
            "topologyKey": "kubernetes.io/hostname",
            "whenUnsatisfiable": "ScheduleAnyway",
            "labelSelector": {"matchLabels": labels},
        }],
        "containers": [container],
        "volumes": volumes,
    });
    json!({"metadata": metadata, "spec": spec})
}

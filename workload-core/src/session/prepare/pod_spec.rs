//! Chooses the target container of a pod spec and prepares it.

use serde_json::{Value, json};

use super::node::{Node, items, position, text};
use super::sidecar;
use crate::session::{Error, Session, non_blank};

/// The container that is the target when none is configured, if the pod has it.
#[doc(alias = "DefaultTargetContainer")]
pub const DEFAULT_TARGET_CONTAINER: &str = "dev";

/// What one pod spec gets.
#[derive(Clone, Copy)]
pub(in crate::session) struct Treatment {
    pub(in crate::session) sidecar: bool,
    pub(in crate::session) attachable: bool,
}

pub(in crate::session) fn prepare_pod(
    spec: &mut Node<'_>,
    session: &Session,
    treatment: Treatment,
) -> Result<(), Error> {
    let sidecar = session.sidecar.as_ref().filter(|_| treatment.sidecar);
    let containers = spec.list("containers")?;
    if sidecar.is_some() && containers.is_empty() {
        containers.push(json!({
            "name": DEFAULT_TARGET_CONTAINER,
            "image": "ubuntu:22.04",
            "command": ["sleep", "infinity"],
        }));
    }
    let target = choose(spec, session, treatment)?;
    if let Some(sidecar) = sidecar {
        sidecar::add(spec, target, sidecar)?;
    }
    if non_blank(&session.pre_stop).is_some() {
        let hook = json!({"exec": {"command": ["sh", "-c", session.pre_stop]}});
        spec.item("containers", target)?
            .mapping("lifecycle")?
            .set("preStop", hook);
    }
    Ok(())
}

/// The name of the target in a spec that has been prepared.
pub(in crate::session) fn target_container(spec: &Value, session: &Session) -> String {
    let containers = items(&spec["containers"]);
    let target = containers.get(position(containers, wanted(session)).unwrap_or(0));
    target
        .map_or("", |container| text(container, "/name"))
        .to_owned()
}

fn wanted(session: &Session) -> &str {
    non_blank(&session.target_container).unwrap_or(DEFAULT_TARGET_CONTAINER)
}

fn choose(spec: &Node<'_>, session: &Session, treatment: Treatment) -> Result<usize, Error> {
    let containers = items(spec.get("containers"));
    let required = non_blank(&session.target_container).filter(|_| treatment.attachable);
    match (position(containers, wanted(session)), required) {
        (Some(index), _) => Ok(index),
        _ if containers.is_empty() => Err(spec.error("containers", "is missing or empty")),
        (None, None) => Ok(0),
        (None, Some(name)) => {
            let names: Vec<_> = containers.iter().map(|c| text(c, "/name")).collect();
            let problem = format!(
                "has no target container {name:?}, only {}",
                names.join(", ")
            );
            Err(spec.error("containers", problem))
        }
    }
}

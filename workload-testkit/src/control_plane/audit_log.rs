use std::{
    fs::File,
    io::{BufRead, BufReader},
    path::Path,
};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Error, Result};

pub(super) const LOG: &str = "audit.log";

/// One request to create, update, patch or delete, as the API server's audit log recorded it.
///
/// Refused requests and those that changed nothing count too.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AuditedWrite {
    /// The [name](crate::User::name) of who sent it.
    pub user: String,
    /// `create`, `update`, `patch`, `delete` or `deletecollection`.
    pub verb: String,
    /// The resource as RBAC spells it, such as `pods` or `pods/status`.
    pub resource: String,
    /// Empty for a cluster-scoped object.
    pub namespace: String,
    /// Empty for a collection, or an object created by `generateName`.
    pub name: String,
    /// The HTTP status of the answer.
    pub code: u16,
}

pub(super) fn policy() -> Value {
    json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [
            {"level": "None", "users": ["system:apiserver"]},
            {"level": "Metadata", "verbs": ["create", "update", "patch", "delete", "deletecollection"]},
        ],
    })
}

pub(super) fn read(path: &Path) -> Result<Vec<AuditedWrite>> {
    let mut log = BufReader::new(File::open(path).map_err(Error::io("read", path))?);
    let (mut writes, mut line) = (Vec::new(), Vec::new());
    loop {
        line.clear();
        log.read_until(b'\n', &mut line)
            .map_err(Error::io("read", path))?;
        // A line without its end is still being written.
        if !line.ends_with(b"\n") {
            return Ok(writes);
        }
        let event: Event =
            serde_json::from_slice(&line).map_err(|e| Error::invalid(path.display(), e))?;
        writes.push(event.into());
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Event {
    verb: String,
    user: Sender,
    object_ref: Target,
    response_status: Answer,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Sender {
    username: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Target {
    resource: String,
    subresource: Option<String>,
    namespace: String,
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Answer {
    code: u16,
}

impl From<Event> for AuditedWrite {
    fn from(event: Event) -> Self {
        let target = event.object_ref;
        Self {
            user: event.user.username,
            verb: event.verb,
            resource: match target.subresource {
                Some(subresource) => format!("{}/{subresource}", target.resource),
                None => target.resource,
            },
            namespace: target.namespace,
            name: target.name,
            code: event.response_status.code,
        }
    }
}

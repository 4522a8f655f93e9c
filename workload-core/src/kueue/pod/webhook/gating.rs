//! The JSON patch that holds a new pod back. It only adds, and only what is missing.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, json};

use crate::admission::Response;
use crate::kueue::keys::{QUEUE_NAME, TOPOLOGY_GATE};
use crate::kueue::pod::view::Scheduling;
use crate::kueue::pod::{keys, role};
use crate::kueue::webhook::labels::DEFAULT_QUEUE;
use crate::object::MetaExt;

pub(super) struct Gating<'a> {
    metadata: &'a ObjectMeta,
    labels: BTreeMap<&'static str, &'a str>,
    patch: Vec<Value>,
}

impl<'a> Gating<'a> {
    pub(super) fn new(metadata: &'a ObjectMeta) -> Self {
        Self {
            metadata,
            labels: BTreeMap::new(),
            patch: Vec::new(),
        }
    }

    pub(super) fn use_default_queue(&mut self) {
        self.labels.insert(QUEUE_NAME, DEFAULT_QUEUE);
    }

    pub(super) fn manage(&mut self) {
        self.labels.insert(keys::MANAGED, keys::TRUE);
        if !self.metadata.has_finalizer(keys::MANAGED) {
            let is_empty = self.metadata.finalizers().is_empty();
            self.append("/metadata/finalizers", is_empty, vec![keys::MANAGED.into()]);
        }
    }

    /// Adds the gates, the rank and the role of a pod whose spec has this JSON text.
    pub(super) fn gate(mut self, spec: &str) -> serde_json::Result<Response> {
        let metadata = self.metadata;
        let scheduling: Scheduling = serde_json::from_str(spec)?;
        let gates = [keys::ADMISSION_GATE, TOPOLOGY_GATE].into_iter();
        let gates = gates.filter(|name| !scheduling.has_gate(name));
        let gates = gates.map(|name| json!({"name": name})).collect();
        self.append(
            "/spec/schedulingGates",
            scheduling.scheduling_gates.is_empty(),
            gates,
        );

        let mut labels = std::mem::take(&mut self.labels);
        if let Some(source) = metadata.annotation(keys::GROUP_POD_INDEX_LABEL) {
            labels.insert(
                keys::GROUP_POD_INDEX,
                metadata.label(source).unwrap_or_default(),
            );
        }
        labels.retain(|key, value| metadata.label(key) != Some(value));
        self.insert("/metadata/labels", metadata.labels.is_none(), &labels);

        if metadata.annotation(keys::ROLE_HASH).is_none() {
            let role = role::hash_of_text(spec)?;
            let entry = BTreeMap::from([(keys::ROLE_HASH, role.as_str())]);
            self.insert(
                "/metadata/annotations",
                metadata.annotations.is_none(),
                &entry,
            );
        }
        Ok(Response {
            patch: self.patch,
            ..Response::allowed()
        })
    }

    fn append(&mut self, list: &str, is_empty: bool, items: Vec<Value>) {
        if is_empty {
            return self.add(list, &items.into());
        }
        for item in items {
            self.add(&format!("{list}/-"), &item);
        }
    }

    /// The keys are our own, and none has a `~` to escape.
    fn insert(&mut self, map: &str, is_absent: bool, entries: &BTreeMap<&'static str, &str>) {
        if is_absent && !entries.is_empty() {
            return self.add(map, &json!(entries));
        }
        for (key, value) in entries {
            self.add(&format!("{map}/{}", key.replace('/', "~1")), &json!(value));
        }
    }

    fn add(&mut self, path: &str, value: &Value) {
        self.patch
            .push(json!({"op": "add", "path": path, "value": value}));
    }
}

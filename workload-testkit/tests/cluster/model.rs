//! The in-memory cluster against the API server that it stands in for: the same writes go to both.

use kube::core::{ApiResource, DynamicObject, GroupVersionKind, Resource};
use serde_json::{Value, json};
use workload_core::object::ObjectRef;
use workload_core::reconcile::{ApiErrorKind, Ownership, Pinned, Write};
use workload_testkit::simulation::{Cluster, Simulation};
use workload_testkit::{Namespace, Scope, stand_in_crd};

use crate::{job, pod, shared};

/// One object on both sides, and its identity on each as it was first seen.
struct Twins {
    client: kube::Client,
    real: Namespace,
    model: Cluster,
    manifest: Value,
    /// The fields of the object that the model knows all about.
    compared: &'static [&'static str],
    first: Option<[Pinned; 2]>,
    has_generation: bool,
    steps: usize,
}

impl Twins {
    async fn new(mut manifest: Value, compared: &'static [&'static str]) -> Self {
        let (plane, real) = shared().await;
        manifest["metadata"]["namespace"] = json!(real.name());
        Self {
            client: plane.client().unwrap(),
            real,
            model: Simulation::new().run().unwrap(),
            manifest,
            compared,
            first: None,
            has_generation: true,
            steps: 0,
        }
    }

    /// The model gives every kind a generation.
    fn without_generation(self) -> Self {
        Self {
            has_generation: false,
            ..self
        }
    }

    fn address(&self) -> ObjectRef {
        ObjectRef::of_json(&self.manifest).unwrap()
    }

    async fn states(&self) -> [Value; 2] {
        let ObjectRef {
            gvk,
            namespace,
            name,
        } = self.address();
        let real = self.real.find(gvk.api_version(), gvk.kind(), &name).await;
        let model = self.model.get(&gvk, &namespace, &name);
        [
            real.unwrap().unwrap_or_default(),
            model.as_deref().cloned().unwrap_or_default(),
        ]
    }

    fn pin(&self, state: &Value) -> Pinned {
        let text = |field| state["metadata"][field].as_str().map(str::to_owned);
        let mut pinned = Pinned::new(self.address(), text("uid").unwrap_or_default());
        pinned.resource_version = text("resourceVersion");
        pinned
    }

    async fn create(&mut self) {
        let manifest = self.manifest.clone();
        self.write(|_| Write::create(manifest.clone())).await;
        let pins = self.states().await.map(|state| self.pin(&state));
        self.first.get_or_insert(pins);
    }

    async fn patch(&mut self, patch: Value) {
        self.write(|now| Write::patch(now, patch.clone())).await;
    }

    async fn patch_status(&mut self, status: Value) {
        self.write(|now| Write::patch_status(now, status.clone()))
            .await;
    }

    async fn apply(&mut self, manager: &str, ownership: Ownership, status: Value) {
        self.write(|now| Write::apply_status(now, manager, ownership, status.clone()))
            .await;
    }

    /// Writes to the object as it is now.
    async fn write(&mut self, write: impl Fn(&Pinned) -> Write) {
        let pins = self.states().await.map(|state| self.pin(&state));
        self.compare(pins.each_ref().map(write)).await;
    }

    /// Tries every sort of write to the object as it was first seen.
    async fn write_to_first(&mut self, loosen: fn(&Pinned) -> Pinned) {
        let writes: [fn(&Pinned) -> Write; 4] = [
            |old| Write::patch(old, json!({"metadata": {"labels": {"late": "yes"}}})),
            |old| Write::patch_status(old, json!({"message": "late"})),
            |old| Write::apply_status(old, "late", Ownership::Force, json!({"reason": "Late"})),
            Write::delete,
        ];
        for write in writes {
            let pins = self.first.clone().unwrap();
            self.compare(pins.each_ref().map(|pin| write(&loosen(pin))))
                .await;
        }
    }

    async fn compare(&mut self, [real, model]: [Write; 2]) {
        self.steps += 1;
        let before = self.states().await;
        let answers = [
            self.send(&real).await,
            self.model.write(&model).err().map(|error| error.kind),
        ];
        let mut after = self.states().await;
        // The model does not order a merged list as the server does.
        for state in &mut after {
            if let Some(Value::Array(conditions)) = state.pointer_mut("/status/conditions") {
                conditions.sort_by_key(|condition| condition["type"].to_string());
            }
        }
        let [real_outcome, model_outcome] = [0, 1].map(|side| {
            let (old, new) = (&before[side]["metadata"], &after[side]["metadata"]);
            let fields = self.compared.iter().map(|field| after[side].pointer(field));
            json!({
                "error": format!("{:?}", answers[side]),
                "new version": old["resourceVersion"] != new["resourceVersion"],
                "deleting": !new["deletionTimestamp"].is_null(),
                "grace": new["deletionGracePeriodSeconds"],
                "generation": self.has_generation.then_some(&new["generation"]),
                "finalizers": new["finalizers"],
                "fields": fields.collect::<Vec<_>>(),
            })
        });
        assert_eq!(real_outcome, model_outcome, "step {}: {real:?}", self.steps);
    }

    async fn send(&self, write: &Write) -> Option<ApiErrorKind> {
        const MERGE: &str = "application/merge-patch+json";
        let ObjectRef {
            gvk,
            namespace,
            name,
        } = self.address();
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(
            gvk.group(),
            gvk.version(),
            gvk.kind(),
        ));
        let collection = DynamicObject::url_path(&resource, Some(&namespace));
        let (method, path, content_type) = match write {
            Write::Create { .. } => ("POST", String::new(), "application/json"),
            Write::Patch { .. } => ("PATCH", format!("/{name}"), MERGE),
            Write::PatchStatus { .. } => ("PATCH", format!("/{name}/status"), MERGE),
            Write::ApplyStatus {
                manager, ownership, ..
            } => {
                let force = *ownership == Ownership::Force;
                let path = format!("/{name}/status?fieldManager={manager}&force={force}");
                ("PATCH", path, "application/apply-patch+yaml")
            }
            Write::Apply {
                manager, ownership, ..
            } => {
                let force = *ownership == Ownership::Force;
                let path = format!("/{name}?fieldManager={manager}&force={force}");
                ("PATCH", path, "application/apply-patch+yaml")
            }
            _ => ("DELETE", format!("/{name}"), "application/json"),
        };
        let request = http::Request::builder()
            .method(method)
            .uri(collection + &path)
            .header("content-type", content_type)
            .body(write.body().to_string().into_bytes());
        let error = self.client.request_text(request.unwrap()).await.err()?;
        let kube::Error::Api(status) = error else {
            panic!("{error}")
        };
        Some(match status.reason.as_str() {
            "NotFound" => ApiErrorKind::NotFound,
            "AlreadyExists" => ApiErrorKind::AlreadyExists,
            "Conflict" => ApiErrorKind::Conflict,
            "Invalid" if status.message.contains("metadata.uid") => ApiErrorKind::Conflict,
            "Invalid" => ApiErrorKind::Invalid,
            _ => panic!("{status:?}"),
        })
    }
}

async fn widget() -> Twins {
    let mut crd = stand_in_crd("model.example.com/v1", "Widget", Scope::Namespaced);
    let text = json!({"type": "string"});
    let condition = json!({"type": "object", "required": ["type"], "properties": {"type": text, "status": text}});
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"] = json!({"status": {
        "type": "object",
        "properties": {
            "message": text,
            "reason": text,
            "admission": {"type": "object", "properties": {"queue": text, "flavor": text}},
            "nodes": {"type": "array", "items": text},
            "conditions": {
                "type": "array",
                "x-kubernetes-list-type": "map",
                "x-kubernetes-list-map-keys": ["type"],
                "items": condition,
            },
        },
    }});
    shared().await.0.install_crd(&crd).await.unwrap();
    let manifest = json!({
        "apiVersion": "model.example.com/v1",
        "kind": "Widget",
        "metadata": {"name": "w"},
        "spec": {"size": 1},
        "status": {"message": "dropped"},
    });
    Twins::new(manifest, &["/metadata/labels", "/spec", "/status"]).await
}

#[tokio::test]
async fn patches_versions_and_finalizers_behave_alike() {
    let mut twins = widget().await;
    twins.create().await;
    twins.create().await;
    for patch in [
        json!({"spec": {"size": 1}}),
        json!({"spec": {"size": 2, "list": [1]}}),
        json!({"spec": {"list": null}, "status": {"message": "ignored"}}),
        json!({"metadata": {"labels": {"a": "b"}, "finalizers": ["a.io/one", "a.io/two"]}}),
        json!({"metadata": {"labels": {"a": "not a value"}}}),
        json!({"metadata": {"labels": {"a": null}, "generation": 9}}),
    ] {
        twins.patch(patch).await;
    }
    twins.patch_status(json!({"message": "one"})).await;
    twins.patch_status(json!({"message": "one"})).await;
    twins.write_to_first(Pinned::clone).await;
    twins.write(Write::delete).await;
    twins.write(Write::delete).await;
    for finalizers in [
        json!(["a.io/one", "a.io/new"]),
        json!(["a.io/two"]),
        json!([]),
    ] {
        twins
            .patch(json!({"metadata": {"finalizers": finalizers}}))
            .await;
    }
    twins.write_to_first(Pinned::any_version).await;
    twins.create().await;
    twins.write_to_first(Pinned::clone).await;
    twins.write_to_first(Pinned::any_version).await;
}

#[tokio::test]
async fn server_side_apply_shares_a_status_alike() {
    use Ownership::{Force, Respect};
    let is = |type_: &str, status: &str| json!({"type": type_, "status": status});
    let mut twins = widget().await;
    twins.create().await;
    let admitted = json!({
        "admission": {"queue": "q", "flavor": "f"},
        "nodes": ["a", "b"],
        "conditions": [is("Reserved", "True"), is("Admitted", "True")],
    });
    for (manager, ownership, status) in [
        ("one", Force, admitted.clone()),
        ("one", Force, admitted),
        ("two", Respect, json!({"conditions": [is("Ready", "True")]})),
        (
            "two",
            Respect,
            json!({"conditions": [is("Reserved", "False")]}),
        ),
        (
            "two",
            Respect,
            json!({"conditions": [is("Ready", "True"), is("Admitted", "True")]}),
        ),
        (
            "one",
            Force,
            json!({"nodes": ["c"], "conditions": [is("Reserved", "False")]}),
        ),
        (
            "two",
            Force,
            json!({"nodes": ["d"], "conditions": [is("Ready", "False")]}),
        ),
        (
            "one",
            Force,
            json!({"message": "m", "conditions": [is("Reserved", "False")]}),
        ),
    ] {
        twins.apply(manager, ownership, status).await;
    }
    twins.patch_status(json!({"message": "patched"})).await;
    twins
        .apply("one", Respect, json!({"message": "again"}))
        .await;
    twins.apply("one", Force, json!({"reason": "R"})).await;
}

#[tokio::test]
async fn server_side_apply_of_a_whole_object_behaves_alike() {
    use Ownership::{Force, Respect};
    let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "map"}});
    let maps = Twins::new(map, &["/data"]).await.without_generation();
    for (mut twins, field) in [(widget().await, "spec"), (maps, "data")] {
        let manifest = twins.manifest.clone();
        let apply = |seen: Option<&Pinned>, manager: &str, ownership, fields: &Value| {
            let mut object = manifest.clone();
            object[field] = fields.clone();
            Write::apply(seen, manager, ownership, object)
        };
        let first = json!({"a": "1", "b": "1"});
        twins.write(|_| apply(None, "one", Force, &first)).await;
        let created = twins.states().await;
        assert_eq!(created[0][field], first);
        let other = json!({"a": "2"});
        twins.write(|_| apply(None, "one", Force, &other)).await;
        assert_eq!(twins.states().await, created, "it was not seen");

        twins.patch(json!({field: {"c": "1"}})).await;
        for (manager, ownership, fields) in [
            ("one", Respect, json!({"a": "1", "b": "1"})),
            ("one", Respect, json!({"a": "2"})),
            ("one", Respect, json!({"a": "2", "c": "2"})),
            ("two", Respect, json!({"a": "3"})),
            ("two", Force, json!({"a": "3", "c": "3"})),
        ] {
            let write = |now: &Pinned| apply(Some(now), manager, ownership, &fields);
            twins.write(write).await;
        }
        assert_eq!(twins.states().await[0][field], json!({"a": "3", "c": "3"}));

        let stale = created.map(|state| twins.pin(&state));
        let late = stale.map(|pin| apply(Some(&pin), "one", Force, &first));
        twins.compare(late.clone()).await;
        twins.write(Write::delete).await;
        twins.compare(late).await;
        assert_eq!(twins.states().await, [Value::Null, Value::Null]);
    }
}

#[tokio::test]
async fn a_bound_pod_is_deleted_gracefully_alike() {
    let mut manifest = pod("bound");
    manifest["spec"]["nodeName"] = json!("no-such-node");
    let mut twins = Twins::new(
        manifest,
        &["/status/phase", "/status/message", "/status/reason"],
    )
    .await;
    twins.create().await;
    twins
        .patch(json!({"spec": {"nodeSelector": {"a": "b"}}}))
        .await;
    twins.write(Write::delete).await;
    twins.write(Write::delete).await;
    twins.patch(json!({"metadata": {"finalizers": null}})).await;
    twins.write(Write::delete_at_once).await;
    twins.create().await;
    twins.write_to_first(Pinned::any_version).await;
    twins
        .patch(json!({"metadata": {"finalizers": ["a.io/one"]}}))
        .await;
    twins.write(Write::delete).await;
    twins.write(Write::delete_at_once).await;
    twins.patch(json!({"metadata": {"finalizers": null}})).await;
    twins.create().await;
    twins.patch_status(json!({"phase": "Succeeded"})).await;
    twins.write(Write::delete).await;
}

#[tokio::test]
async fn a_gated_pod_changes_alike() {
    let mut manifest = pod("gated");
    manifest["spec"]["schedulingGates"] = json!([{"name": "a.io/one"}]);
    manifest["spec"]["schedulerName"] = json!("nobody");
    let mut twins = Twins::new(manifest, &["/spec/nodeSelector"]).await;
    twins.create().await;
    twins
        .patch(json!({"spec": {"schedulingGates": [{"name": "a.io/two"}]}}))
        .await;
    twins
        .patch(json!({"spec": {"schedulingGates": null, "nodeSelector": {"a": "b"}}}))
        .await;
    twins
        .patch(json!({"spec": {"nodeSelector": {"c": "d"}}}))
        .await;
    twins.write(Write::delete).await;
}

#[tokio::test]
async fn a_jobs_template_is_frozen_alike() {
    let mut manifest = job("j");
    manifest["spec"]["managedBy"] = json!("example.com/nobody");
    let compared = &[
        "/spec/parallelism",
        "/spec/completions",
        "/spec/suspend",
        "/spec/template/metadata/labels/job-name",
        "/spec/template/spec/nodeSelector",
    ];
    let mut twins = Twins::new(manifest, compared).await;
    let place = json!({"spec": {"template": {"spec": {"nodeSelector": {"a": "b"}}}}});
    twins.create().await;
    twins.patch(place.clone()).await;
    twins
        .patch_status(json!({"startTime": "2030-01-01T00:00:00Z"}))
        .await;
    twins.patch(json!({"spec": {"suspend": true}})).await;
    twins.patch(place.clone()).await;
    twins.patch_status(json!({"startTime": null})).await;
    twins.patch(place).await;
    twins.write(Write::delete).await;
}

//! The decision of what to do about a live object.

use serde_json::Value;
use workload_core::session::ApplyStep::{AwaitDeletion, Create, Delete, Keep, ServerSideApply};
use workload_core::session::{ApplyStep, DIGEST_ANNOTATION, Desired, Error, Keys, OnChange};

use crate::support::{DELETING, assert_says, merged, yaml};

fn desired(api_version: &str, kind: &str, patch: &str) -> Desired {
    let object = yaml(&format!(
        "{{apiVersion: {api_version}, kind: {kind}, spec: {{a: 1}}, metadata: {{name: x, \
         labels: {{okdev.io/session: demo}}, annotations: {{okdev.io/last-applied-spec-sha256: h}}}}}}"
    ));
    Desired::new(patched(&object, patch), "work", &Keys::default()).unwrap()
}

fn patched(object: &Value, patch: &str) -> Value {
    merged(object.clone(), &yaml(&format!("{{{patch}}}")))
}

/// Decides against a live object that is the desired one plus a patch.
fn against(desired: &Desired, patch: &str, on_change: OnChange) -> Result<ApplyStep, Error> {
    desired.decide(Some(&patched(desired.object(), patch)), on_change)
}

#[test]
fn running_work_is_kept_refused_or_replaced() {
    for (version, kind) in [
        ("v1", "Pod"),
        ("batch/v1", "Job"),
        ("kubeflow.org/v1", "PyTorchJob"),
    ] {
        let ours = desired(version, kind, "");
        assert_eq!(ours.decide(None, OnChange::Refuse).unwrap(), Create);
        let defaulted = "spec: {b: 2}, metadata: {annotations: {okdev.io/last-attach: now}}";
        assert_eq!(against(&ours, defaulted, OnChange::Replace).unwrap(), Keep);
        assert_eq!(
            against(&ours, DELETING, OnChange::Refuse).unwrap(),
            AwaitDeletion
        );

        let edited = desired(version, kind, "spec: {a: 2}");
        let live = Some(ours.object());
        assert!(matches!(
            edited.decide(live, OnChange::Refuse),
            Err(Error::Changed(_))
        ));
        assert_eq!(edited.decide(live, OnChange::Replace).unwrap(), Delete);

        let finished = against(&ours, "status: {phase: Failed}", OnChange::Refuse).unwrap();
        assert_eq!(finished, if kind == "Pod" { Delete } else { Keep });
    }
}

#[test]
fn without_a_digest_the_callers_hashes_are_compared() {
    let ours = desired("v1", "Pod", "");
    let hash = |value| {
        let patch = format!(
            "metadata: {{annotations: {{{DIGEST_ANNOTATION}: null, okdev.io/last-applied-spec-sha256: {value}}}}}"
        );
        against(&ours, &patch, OnChange::Replace).unwrap()
    };
    assert_eq!(
        [hash("h"), hash("other"), hash("null")],
        [Keep, Delete, Delete]
    );
}

#[test]
fn an_object_of_another_session_or_of_none_is_never_touched() {
    for ours in [
        desired("v1", "Pod", ""),
        desired("apps/v1", "Deployment", ""),
    ] {
        for theirs in ["other", "null"] {
            let patch = format!(
                "status: {{phase: Failed}}, metadata: {{labels: {{okdev.io/session: {theirs}}}}}"
            );
            assert!(matches!(
                against(&ours, &patch, OnChange::Replace),
                Err(Error::ForeignObject { .. })
            ));
        }
    }
}

#[test]
fn other_kinds_are_applied_unless_we_still_manage_every_field() {
    let ours = desired("x.test/v1", "X", "");
    assert_eq!(
        ours.decide(None, OnChange::Refuse).unwrap(),
        ServerSideApply
    );
    let managing = |spec, value| {
        let patch = format!(
            "spec: {{a: {value}}}, metadata: {{managedFields: [{{operation: Apply, fieldsV1: {{'f:spec': {spec}, \
             'f:metadata': {{'f:labels': {{'f:okdev.io/session': {{}}}}, 'f:annotations': \
             {{'f:{DIGEST_ANNOTATION}': {{}}, 'f:okdev.io/last-applied-spec-sha256': {{}}}}}}}}}}]}}"
        );
        against(&ours, &patch, OnChange::Refuse).unwrap()
    };
    assert_eq!(managing("{'f:a': {}}", "'1'"), Keep);
    assert_eq!(managing("{}", "1"), Keep);
    assert_eq!(managing("{}", "2"), ServerSideApply);
    assert_eq!(managing("{'f:b': {}}", "1"), ServerSideApply);
}

#[test]
fn an_exported_object_is_the_same_as_its_manifest() {
    let exported = format!(
        "metadata: {{namespace: old, uid: u, resourceVersion: '7', managedFields: [], annotations: {{{DIGEST_ANNOTATION}: d}}}}"
    );
    assert_eq!(
        desired("v1", "Pod", &exported).object(),
        desired("v1", "Pod", "").object()
    );
}

#[test]
fn a_secret_gets_no_digest_and_a_namespace_must_be_a_name() {
    let secret = desired("v1", "Secret", "");
    assert_eq!(
        secret.object()["metadata"]["annotations"].get(DIGEST_ANNOTATION),
        None
    );
    assert_says(
        Desired::new(secret.object().clone(), "a/b", &Keys::default()),
        &["namespace \"a/b\""],
    );
}

fn ray_cluster(groups: &[(&str, &str, u32)]) -> Desired {
    let group = |(name, container, replicas): &(&str, &str, u32)| {
        format!(
            "{{groupName: {name}, replicas: {replicas}, template: {{spec: {{containers: [{{{container}}}]}}}}}}"
        )
    };
    let groups = groups.iter().map(group).collect::<Vec<_>>().join(",");
    let spec = format!("spec: {{headGroupSpec: {{template: {{}}}}, workerGroupSpecs: [{groups}]}}");
    desired("ray.io/v1", "RayCluster", &spec)
}

#[test]
fn an_edit_that_running_pods_would_not_follow_is_refused_or_replaces() {
    let old = ray_cluster(&[("a", "image: v1, tty: true", 1)]);
    // groups, then: whether it replaces, and whether it does for an object with only the first digest
    let table = [
        (vec![("a", "image: v1, tty: true", 3)], false, false),
        (
            vec![("a", "image: v1, tty: true", 1), ("b", "image: v2", 1)],
            false,
            false,
        ),
        (vec![("a", "image: v2, tty: true", 1)], true, true),
        (vec![("a", "image: v1", 1)], true, false),
        (vec![], true, true),
    ];
    let older = patched(
        old.object(),
        "metadata: {annotations: {workload-kube/pods-sha256: null}}",
    );
    for (groups, replaces, replaces_older) in table {
        for (live, replaces) in [(old.object(), replaces), (&older, replaces_older)] {
            let decide = |on_change| ray_cluster(&groups).decide(Some(live), on_change);
            let expected = if replaces { Delete } else { ServerSideApply };
            assert_eq!(decide(OnChange::Replace).unwrap(), expected, "{groups:?}");
            let refused = matches!(decide(OnChange::Refuse), Err(Error::Changed(_)));
            assert_eq!(refused, replaces, "{groups:?}");
        }
    }
    let stopped = patched(
        old.object(),
        "spec: {suspend: true}, status: {state: suspended}",
    );
    let step = ray_cluster(&[]).decide(Some(&stopped), OnChange::Refuse);
    assert_eq!(step.unwrap(), ServerSideApply);
}

#[test]
fn a_ray_job_can_be_suspended_but_not_given_another_entrypoint() {
    let job = |spec| desired("ray.io/v1", "RayJob", spec);
    let step = |spec| job(spec).decide(Some(job("").object()), OnChange::Replace);
    assert_eq!(step("spec: {suspend: true}").unwrap(), ServerSideApply);
    assert_eq!(step("spec: {entrypoint: other}").unwrap(), Delete);
}

#[test]
fn an_update_leaves_an_integrations_fields_as_they_are() {
    let queued = "metadata: {labels: {kueue.x-k8s.io/queue-name: q}}";
    let sent = |kind: &str, ours: &str, live: &str| {
        let (version, kind) = kind.split_once(' ').unwrap();
        let ours = desired(version, kind, &format!("{queued}, spec: {{{ours}}}"));
        let live = patched(ours.object(), &format!("spec: {{{live}}}"));
        let mut sent = ours.update_of(&live)["spec"].clone();
        sent.as_object_mut().unwrap().remove("a");
        sent
    };
    let pods = |selector| format!("t: {{spec: {{containers: [], nodeSelector: {{{selector}}}}}}}");
    let ray = |fields| format!("rayClusterConfig: {{{fields}}}");
    let (custom, service) = ("x.test/v1 X", "ray.io/v1 RayService");
    let (own, admitted) = (pods("a: b"), pods("a: b, pool: spot"));
    let wrapped = "components: [{podSets: [1], podSetInfos: [2]}]";
    // kind, manifest, live, sent
    let table: [(&str, &str, &str, &str); 9] = [
        (custom, "suspend: true", "suspend: false", "suspend: false"),
        (custom, "suspend: false", "suspend: true", "suspend: true"),
        (custom, "", "suspend: true", "suspend: true"),
        (custom, &own, &admitted, &admitted),
        (custom, &pods("a: c"), &admitted, &pods("a: c")),
        (custom, "components: [{}]", wrapped, wrapped),
        ("apps/v1 Deployment", &own, &admitted, &own),
        (
            service,
            &ray("suspend: true"),
            &ray("suspend: false"),
            &ray("suspend: false"),
        ),
        (
            service,
            &ray("suspend: true, v: 2"),
            &ray("suspend: false, v: 1"),
            &ray("suspend: true, v: 2"),
        ),
    ];
    for (kind, ours, live, expected) in table {
        assert_eq!(
            sent(kind, ours, live),
            yaml(&format!("{{{expected}}}")),
            "{kind}: {ours}"
        );
    }
}

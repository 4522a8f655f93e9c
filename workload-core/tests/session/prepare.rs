//! Injection and pod preparation.

use serde_json::{Value, json};
use workload_core::session::{Error, GenericRuntime, Keys, Session, Sidecar, WorkloadType};

use crate::support::{IMAGE, assert_says, case, inject, merged, names, okdev, plain, yaml};

/// Prepares a Pod with the given spec fields, and checks that preparing the result changes nothing.
#[allow(clippy::needless_pass_by_value)]
fn spec(session: Session, fields: &str) -> Result<Value, Error> {
    let base =
        yaml("{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{name: a}]}}");
    let pod = merged(base, &yaml(&format!("{{spec: {{{fields}}}}}")));
    let prepare = |pod| {
        GenericRuntime::from_object(session.clone(), pod)
            .infer()?
            .prepare("work")
    };
    let once = prepare(pod)?;
    assert_eq!(prepare(once.clone()).unwrap(), once);
    Ok(once["spec"].clone())
}

fn with_volume(volume: &str) -> Session {
    plain().sidecar(Sidecar::new(IMAGE).volume(serde_json::from_value(yaml(volume)).unwrap()))
}

fn custom(session: Session, spec: &str) -> GenericRuntime {
    let text = format!("{{apiVersion: x.test/v1, kind: X, metadata: {{name: x}}, spec: {spec} }}");
    GenericRuntime::from_object(session, yaml(&text))
}

const TEMPLATE: &str = "{spec: {containers: [{name: a}]}}";

#[test]
fn another_operator_gets_its_own_labels_and_nothing_else() {
    let session = Session::new("s1")
        .discoverable()
        .keys(Keys::with_prefix("acme.test").unwrap());
    let runtime = custom(
        session,
        &format!("{{note: '{{{{ x }}}}', template: {TEMPLATE}}}"),
    );
    let object = runtime
        .inject(inject("spec.template"))
        .prepare("work")
        .unwrap();
    assert!(
        !object.to_string().to_lowercase().contains("okdev"),
        "{object}"
    );
    let template = &object["spec"]["template"];
    assert_eq!(template["spec"], yaml(TEMPLATE)["spec"]);
    assert_eq!(template["metadata"]["labels"]["acme.test/session"], "s1");
    assert_eq!(
        template["metadata"]["labels"]["acme.test/attachable"],
        "true"
    );
    assert_eq!(object["spec"]["note"], "{{ x }}");
}

#[test]
fn an_empty_spec_gets_a_container_only_along_with_a_sidecar() {
    let prepared = spec(okdev(), "containers: null").unwrap();
    assert_eq!(
        prepared["containers"][0]["command"],
        json!(["sleep", "infinity"])
    );
    assert_eq!(names(&prepared["containers"]), ["dev", "okdev-sidecar"]);
    assert_says(
        spec(plain(), "containers: []"),
        &["spec.containers is missing or empty"],
    );
    assert_says(
        spec(plain().sidecar(Sidecar::new(" ")), ""),
        &["sidecar image is blank"],
    );
}

#[test]
fn a_callers_volume_is_never_dropped_silently() {
    let claim = "{name: workspace, persistentVolumeClaim: {claimName: home}}";
    let scratch = "{name: workspace, emptyDir: {}}";
    let first = |ours, theirs: &str| {
        spec(with_volume(ours), &format!("volumes: [{theirs}]")).map(|s| s["volumes"][0].clone())
    };
    assert_says(
        first(claim, scratch),
        &["spec.volumes", "\"workspace\"", "differs"],
    );
    for (ours, theirs) in [(claim, ""), (claim, claim), (scratch, claim)] {
        assert_eq!(first(ours, theirs).unwrap(), yaml(claim));
    }
}

#[test]
fn variables_are_filled_in_only_where_blank() {
    let env =
        "[{name: OKDEV_WORKSPACE, value: ' '}, {name: OKDEV_CONTAINER_ROLE, valueFrom: {x: 1}}]";
    let prepared = spec(okdev(), &format!("containers: [{{name: a, env: {env}}}]")).unwrap();
    assert_eq!(
        prepared["containers"][0]["env"],
        yaml(&env.replace("' '", "/workspace"))
    );
}

#[test]
fn the_sidecar_mounts_the_directory_that_the_target_does() {
    let ours = "{name: workspace, mountPath: /code, subPathExpr: $(POD)}";
    let fields = format!(
        "containers: [{{name: a, env: [{{name: POD, value: p}}, {{name: OTHER}}], \
         volumeMounts: [{{name: workspace, mountPath: /data}}, {ours}]}}]"
    );
    let session = plain().sidecar(Sidecar::new(IMAGE).workspace_path("/code"));
    let sidecar = &spec(session, &fields).unwrap()["containers"][1];
    assert_eq!(sidecar["volumeMounts"][0], yaml(ours));
    assert_eq!(
        names(&sidecar["env"]),
        ["OKDEV_WORKSPACE", "OKDEV_CONTAINER_ROLE", "POD"]
    );
}

#[test]
fn the_sidecar_gets_the_variables_that_those_of_its_mount_refer_to() {
    let env = "[{name: USER, value: u}, {name: ESCAPED}, {name: HOME, value: 'h/$(USER)/$$(ESCAPED)'}, \
               {name: DIR, value: '$(HOME)/d'}, {name: OTHER}]";
    for (expression, copied, sources) in [
        ("$(DIR)", &["USER", "HOME", "DIR"][..], "null"),
        ("$(TEAM)/$(USER)", &["USER"], "[{configMapRef: {name: c}}]"),
    ] {
        let fields = format!(
            "containers: [{{name: a, env: {env}, envFrom: [{{configMapRef: {{name: c}}}}], \
             volumeMounts: [{{name: workspace, mountPath: /workspace, subPathExpr: '{expression}'}}]}}]"
        );
        let spec = spec(plain().sidecar(Sidecar::new(IMAGE)), &fields).unwrap();
        let sidecar = &spec["containers"][1];
        assert_eq!(names(&sidecar["env"])[2..], *copied);
        assert_eq!(sidecar["envFrom"], yaml(sources));
    }
}

#[test]
fn what_a_session_adds_counts_against_the_limits_of_a_manifest() {
    let is_too_large = |error| {
        matches!(
            error,
            Error::Manifest(workload_core::manifest::Error::TooLarge { .. })
        )
    };
    let pod = json!({"template": {"spec": {"containers": [{"name": "a"}]}}});
    let jobs = vec![json!({"name": "a", "template": {"spec": pod}}); 200];
    let mut set = yaml("{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, metadata: {name: a}}");
    set["spec"]["replicatedJobs"] = jobs.into();
    let long = "x".repeat(100_000);
    let session = plain().annotations([("note", long.as_str())]);
    let runtime = GenericRuntime::from_object(session, set).infer().unwrap();
    assert!(is_too_large(runtime.prepare("default").unwrap_err()));

    let mut variables = workload_core::session::TemplateVars::default();
    variables.session_name = long;
    let rendered = variables.render("m", &"{{.SessionName}}".repeat(200));
    assert!(rendered.is_err_and(is_too_large));
}

#[test]
fn a_spec_that_the_sidecar_would_spoil_is_refused() {
    let mount = |name, path| {
        format!("containers: [{{name: a, volumeMounts: [{{name: {name}, mountPath: {path}}}]}}]")
    };
    for (fields, named) in [
        (&*mount("data", "/workspace/"), "\"data\" at /workspace"),
        (&mount("data", "/var/okdev"), "\"data\" at /var/okdev"),
        (&mount("workspace", "/var/syncthing"), "/var/syncthing"),
        (
            "containers: [{name: a, volumeDevices: [{name: workspace}]}]",
            "volumeDevices",
        ),
        ("hostPID: true", "spec.hostPID"),
        ("os: {name: windows}", "spec.os.name"),
        (
            "initContainers: [{name: okdev-sidecar}]",
            "spec.initContainers",
        ),
        (
            "hostNetwork: true, containers: [{name: a, ports: [{containerPort: 8384}]}]",
            "8384",
        ),
        ("volumes: 3", "spec.volumes must be a list"),
        ("containers: [a]", "spec.containers[0] must be a mapping"),
    ] {
        assert_says(spec(okdev(), fields), &[named]);
        assert!(spec(plain(), fields).is_ok(), "{fields}");
    }
}

#[test]
fn only_a_pinned_image_is_not_pulled_again() {
    let pinned = "s:v1.2.3 s:10.0.1 r:5000/s:1.2.3-rc.1 s:1.2.3.4 s@sha256:ab s:latest@sha256:ab";
    let moving = "s s:latest s:v1.2 s:1.2.3- s:1.2.3_a s:1.2.3a s:vv1.2.3 r:1.2.3/s s:1..3";
    for (images, policy) in [(pinned, "IfNotPresent"), (moving, "Always")] {
        for image in images.split(' ') {
            let prepared = spec(plain().sidecar(Sidecar::new(image)), "").unwrap();
            assert_eq!(
                prepared["containers"][1]["imagePullPolicy"], policy,
                "{image}"
            );
        }
    }
}

#[test]
fn labels_that_would_break_the_selector_are_refused() {
    let term = |rest| format!("{{matchExpressions: [{{key: app, operator: {rest}}}]}}");
    for (selector, clashes) in [
        ("{matchLabels: {app: web}}".to_owned(), true),
        ("{matchLabels: {app: ours}}".to_owned(), false),
        (term("In, values: [web]"), true),
        (term("In, values: [web, ours]"), false),
        (term("NotIn, values: [ours]"), true),
        (term("DoesNotExist"), true),
        (term("Exists"), false),
    ] {
        let spec = format!("{{selector: {selector}, template: {TEMPLATE}}}");
        let runtime =
            custom(plain().labels([("app", "ours")]), &spec).inject(inject("spec.template"));
        match runtime.prepare("work") {
            Ok(_) => assert!(!clashes, "{selector}"),
            refused => {
                assert!(clashes, "{selector}");
                assert_says(refused, &["spec.selector", "app=ours"]);
            }
        }
    }
}

#[test]
fn inject_paths_index_lists_and_must_lead_to_a_template() {
    let spec = format!("{{groups: [{{template: {TEMPLATE}}}], size: 1, bare: {{}}}}");
    let prepare = |path| custom(plain(), &spec).inject(inject(path)).prepare("work");
    for path in ["spec.groups.0.template", "spec.groups[*].template"] {
        let labels = &prepare(path).unwrap()["spec"]["groups"][0]["template"]["metadata"]["labels"];
        assert_eq!(labels["okdev.io/workload-role"], "groups");
    }
    assert_says(
        prepare("spec.groups.1.template"),
        &["spec.groups.1 is missing"],
    );
    assert_says(
        prepare("spec.size.template"),
        &["spec.size is not a mapping"],
    );
    assert_says(prepare("spec.bare"), &["spec.bare.spec must be a mapping"]);
    let twice = custom(plain(), &spec).inject(inject("spec.groups.0.template"));
    assert_says(
        twice
            .inject(inject("spec.groups[0].template"))
            .prepare("work"),
        &["twice"],
    );
    let job = case("02-job.yaml", "job", plain()).inject(inject("spec"));
    assert_says(job.prepare("work"), &["only spec.template"]);
}

#[test]
fn workers_are_attachable_when_there_is_no_master() {
    let spec = format!("{{pytorchReplicaSpecs: {{Worker: {{template: {TEMPLATE}}}}}}}");
    let prepare = |spec| {
        custom(okdev(), spec)
            .workload_type(WorkloadType::PyTorchJob)
            .prepare("work")
    };
    let job = prepare(&spec).unwrap();
    let worker = &job["spec"]["pytorchReplicaSpecs"]["Worker"]["template"];
    assert_eq!(worker["metadata"]["labels"]["okdev.io/mesh-role"], "hub");
    assert_says(prepare("{}"), &["Master.template or", "Worker.template"]);
}

#[test]
fn a_template_that_is_not_attachable_need_not_have_the_target() {
    let session = plain().target_container("main").pre_stop("bye");
    let runtime = custom(session, &format!("{{template: {TEMPLATE}}}"));
    let object = runtime
        .inject(inject("spec.template").attachable(false))
        .prepare("work")
        .unwrap();
    let first = &object["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(first["lifecycle"]["preStop"]["exec"]["command"][2], "bye");
}

#[test]
fn last_applied_values_stay_out_of_templates() {
    let session = okdev().last_applied_spec("{}").last_applied_hash("abc");
    let job = case("02-job.yaml", "job", session).prepare("work").unwrap();
    assert_eq!(
        job["metadata"]["annotations"]["okdev.io/last-applied-spec"],
        "{}"
    );
    assert_eq!(
        job["metadata"]["annotations"]["okdev.io/last-applied-spec-sha256"],
        "abc"
    );
    assert!(!job["spec"].to_string().contains("last-applied"));
    let huge = okdev().last_applied_spec("x".repeat(256 << 10));
    assert_says(
        case("02-job.yaml", "job", huge).prepare("work"),
        &["metadata.annotations", "limit"],
    );
}

#[test]
fn a_manifest_needs_a_type_and_a_name() {
    let long = format!(
        "{{apiVersion: v1, kind: Pod, metadata: {{name: {}}}, spec: {{}} }}",
        "a".repeat(64)
    );
    for (text, said) in [
        ("# nothing", "holds 0 objects"),
        ("{kind: Pod}", "apiVersion is missing"),
        ("{apiVersion: v1, kind: ' '}", "kind is missing or blank"),
        (
            "{apiVersion: v1, kind: Pod, metadata: {generateName: a} }",
            "metadata.name is missing",
        ),
        (
            "{apiVersion: v1, kind: Pod, metadata: {name: 12} }",
            "metadata.name reads as a number",
        ),
        (
            "{apiVersion: v1, kind: Pod, metadata: {name: a/b} }",
            "\"a/b\"",
        ),
        (&long, "okdev.io/workload-name"),
    ] {
        let runtime = GenericRuntime::from_text(plain(), text).workload_type(WorkloadType::Pod);
        assert_says(runtime.prepare("work"), &[said]);
    }
}

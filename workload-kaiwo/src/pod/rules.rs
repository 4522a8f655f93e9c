//! What the API server and Kueue demand of a pod.
//!
//! Nothing checks a Ray template until KubeRay makes pods of it, and by then it holds quota.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::EnvVarSource;
use workload_core::kueue::{keys, pod};
use workload_core::names::NameRule;

use super::resources;
use super::template::{Attachment, Container, Metadata, Mount, PodSpec, Template};
use crate::api::{CommonSpec, EnvVar, KaiwoConfigSpec};
use crate::error::{InvalidSpec, check_name, decode, ensure};
use crate::labels;

pub(crate) const TOPOLOGY_ANNOTATIONS: [&str; 3] = [
    keys::REQUIRED_TOPOLOGY,
    keys::PREFERRED_TOPOLOGY,
    keys::UNCONSTRAINED_TOPOLOGY,
];

/// Checks the fields of the common spec that reach a pod as they are.
pub(crate) fn check_common(spec: &CommonSpec, config: &KaiwoConfigSpec) -> Result<(), InvalidSpec> {
    let queue_field = match spec.cluster_queue.as_str() {
        "" => KaiwoConfigSpec::field("defaultClusterQueueName"),
        _ => "spec.clusterQueue".to_owned(),
    };
    check_labelled_name(spec.queue(config), &queue_field)?;
    if !spec.priority_class.is_empty() {
        check_labelled_name(&spec.priority_class, "spec.priorityClass")?;
    }
    labels::check(&spec.pod_template_spec_labels, "spec.podTemplateSpecLabels")?;
    for (index, model) in spec.gpu_models.iter().enumerate() {
        let field = format_args!("spec.gpuModels[{index}]");
        check_name(NameRule::LabelValue, model, field)?;
    }
    for (label, field) in [
        (&spec.required_topology_label, "spec.requiredTopologyLabel"),
        (
            &spec.preferred_topology_label,
            "spec.preferredTopologyLabel",
        ),
    ] {
        if !label.is_empty() {
            check_name(NameRule::LabelKey, label, field)?;
        }
    }
    check_image(&spec.image, "spec.image")?;
    check_env(&spec.env, "spec.env")
}

/// The name of an object that is also the value of a label.
pub(crate) fn check_labelled_name(name: &str, field: &str) -> Result<(), InvalidSpec> {
    check_name(NameRule::DnsSubdomain, name, field)?;
    check_name(NameRule::LabelValue, name, field)
}

/// Checks a template as the user wrote it.
pub(crate) fn check_supplied(template: &Template, field: &str) -> Result<(), InvalidSpec> {
    let (metadata, pod) = (&template.metadata, &template.spec);
    labels::check(&metadata.labels, &format!("{field}.metadata.labels"))?;
    for key in metadata.annotations.keys() {
        let field = format_args!("{field}.metadata.annotations");
        check_name(NameRule::LabelKey, &key.to_lowercase(), field)?;
    }
    ensure(
        !pod.containers.is_empty(),
        format_args!("{field}.spec.containers"),
        "add at least one container",
    )?;
    let mut volumes = BTreeSet::new();
    for (index, volume) in pod.volumes.iter().enumerate() {
        let field = format!("{field}.spec.volumes[{index}].name");
        check_new_name(&volume.name, &mut volumes, &field)?;
    }
    let mut names = BTreeSet::new();
    for (field, container) in containers(pod, field) {
        check_new_name(&container.name, &mut names, &format!("{field}.name"))?;
        check_image(&container.image, &format!("{field}.image"))?;
        check_env(&container.env, &format!("{field}.env"))?;
    }
    for (index, container) in pod.init_containers.iter().enumerate() {
        let field = format!("{field}.spec.initContainers[{index}]");
        ensure(
            !container.image.is_empty(),
            format_args!("{field}.image"),
            "an init container needs an image of its own",
        )?;
        let field = format!("{field}.resources");
        resources::check(&container.resources, |_| &field)?;
    }
    Ok(())
}

/// Checks that each container's own mounts name one of the pod's volumes or of `added`, and that
/// `added` collides with nothing.
pub(crate) fn check_volumes(
    pod: &PodSpec,
    added: &[Attachment],
    field: &str,
) -> Result<(), InvalidSpec> {
    let mut volumes = pod.volumes.iter().map(|v| v.name.as_str()).collect();
    for Attachment { field, volume, .. } in added {
        check_new_name(&volume.name, &mut volumes, &format!("{field}.name"))?;
    }
    for (field, container) in containers(pod, field) {
        let mut paths = BTreeSet::new();
        for (index, mount) in container.volume_mounts.iter().enumerate() {
            let field = format!("{field}.volumeMounts[{index}]");
            ensure(
                volumes.contains(mount.name.as_str()),
                format_args!("{field}.name"),
                format_args!("the pod has no volume {:?}", mount.name),
            )?;
            check_mount(mount, &mut paths, &field)?;
        }
        for Attachment { field, mount, .. } in added {
            check_mount(mount, &mut paths, field)?;
        }
    }
    Ok(())
}

pub(crate) fn check_mount<'a>(
    mount: &'a Mount,
    taken: &mut BTreeSet<&'a str>,
    field: &str,
) -> Result<(), InvalidSpec> {
    let (path, sub_path) = (&mount.path, &mount.sub_path);
    let path_field = format!("{field}.mountPath");
    ensure(!path.is_empty(), &path_field, "give a path")?;
    ensure(
        taken.insert(path),
        &path_field,
        format_args!("another volume is mounted at {path}: choose another path"),
    )?;
    ensure(
        !sub_path.starts_with('/') && sub_path.split('/').all(|part| part != ".."),
        format_args!("{field}.subPath"),
        "use a relative path without '..'",
    )
}

/// The syntax of a key in a Secret.
pub(crate) fn check_secret_key(key: &str, field: &str) -> Result<(), InvalidSpec> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    ensure(
        (1..=253).contains(&key.len())
            && key.chars().all(is_allowed)
            && key != "."
            && !key.starts_with(".."),
        field,
        format_args!("{key:?} cannot be a key of a Secret: use A-Z, a-z, 0-9, '-', '_' and '.'"),
    )
}

/// Checks Kueue's keys, which may have come from the template or from the workload.
pub(crate) fn check_kueue_keys(metadata: &Metadata) -> Result<(), InvalidSpec> {
    let annotation = |key| format!("the pod annotation {key}");
    let has = |key| metadata.annotations.contains_key(key);
    let mut topologies = TOPOLOGY_ANNOTATIONS.into_iter().filter(|key| has(*key));
    if let (Some(first), Some(second)) = (topologies.next(), topologies.next()) {
        let problem = format_args!("Kueue refuses it beside {first}: remove one");
        return Err(InvalidSpec::new(annotation(second), problem));
    }
    let (slice, size) = (keys::SLICE_TOPOLOGY, keys::SLICE_SIZE);
    ensure(
        has(slice) == has(size),
        annotation(size),
        format_args!("give it and {slice}, or neither"),
    )?;
    for key in [keys::REQUIRED_TOPOLOGY, keys::PREFERRED_TOPOLOGY, slice] {
        if let Some(label) = metadata.annotations.get(key) {
            check_name(NameRule::LabelKey, label, annotation(key))?;
        }
    }
    for key in [pod::keys::GROUP_NAME, keys::PREBUILT_WORKLOAD] {
        ensure(
            !metadata.labels.contains_key(key),
            format_args!("the pod label {key}"),
            "Kueue would not queue the pods as part of this workload: remove it",
        )?;
    }
    Ok(())
}

fn containers<'a>(
    pod: &'a PodSpec,
    field: &'a str,
) -> impl Iterator<Item = (String, &'a Container)> {
    let lists = [
        ("containers", &pod.containers),
        ("initContainers", &pod.init_containers),
    ];
    lists.into_iter().flat_map(move |(list, containers)| {
        let numbered = containers.iter().enumerate();
        numbered.map(move |(index, container)| (format!("{field}.spec.{list}[{index}]"), container))
    })
}

fn check_new_name<'a>(
    name: &'a str,
    taken: &mut BTreeSet<&'a str>,
    field: &str,
) -> Result<(), InvalidSpec> {
    check_name(NameRule::DnsLabel, name, field)?;
    ensure(
        taken.insert(name),
        field,
        format_args!("the pod already uses the name {name:?}: rename one of the two"),
    )
}

fn check_image(image: &str, field: &str) -> Result<(), InvalidSpec> {
    ensure(
        image.trim() == image,
        field,
        "remove the white space around it",
    )
}

fn check_env(env: &[EnvVar], field: &str) -> Result<(), InvalidSpec> {
    env.iter().enumerate().try_for_each(|(index, variable)| {
        let name = &variable.name;
        ensure(
            !name.is_empty() && name.chars().all(|c| matches!(c, ' '..='~') && c != '='),
            format_args!("{field}[{index}].name"),
            format_args!("{name:?} is not a variable name: use printable ASCII without '='"),
        )?;
        let Some(source) = &variable.value_from else {
            return Ok(());
        };
        let field = format!("{field}[{index}].valueFrom");
        decode::<EnvVarSource>(source, &field)?;
        ensure(
            variable.value.as_ref().is_none_or(String::is_empty)
                && source.as_object().is_some_and(|source| source.len() == 1),
            field,
            "give either a value or exactly one source",
        )
    })
}

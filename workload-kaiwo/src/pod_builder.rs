//! Pod templates: the default one, and what a workload adds to any.

use std::collections::BTreeMap;
use std::fmt;

use k8s_openapi::api::core::v1::PodTemplateSpec;
use serde_json::{Value, json};
use workload_core::kueue::keys;
use workload_core::names::NameRule;
use workload_core::path::{FieldPath, PathError};
use workload_core::resources::Quantity;

use crate::api::{CommonSpec, EnvVar, KaiwoConfigSpec, KaiwoWorkload, SecretVolume};
use crate::error::{InvalidSpec, check_name, decode, without_nulls};
use crate::pod::template::{self, Attachment, Metadata, PodSpec, Template};
use crate::pod::{env, resources, rules};
use crate::storage::Storage;
use crate::{ClusterContext, GpuShape, gpu, labels};

const GPU_MODEL_LABEL: &str = "kaiwo/gpu-model";

/// Gives pod templates what a workload's common spec asks for: labels, image, environment, GPUs,
/// volumes and placement. Handlers build their children with it.
pub struct PodBuilder<'a> {
    workload: &'a dyn KaiwoWorkload,
    spec: &'a CommonSpec,
    config: &'a KaiwoConfigSpec,
    shape: GpuShape,
    attachments: Vec<Attachment>,
    hf_home: Option<EnvVar>,
}

/// What a pod is for.
#[derive(Clone, Copy)]
pub(crate) enum Role {
    /// It does the work, so its first container gets the GPUs.
    Replica,
    /// It directs others, with this much memory if that is configured.
    Head(Option<Quantity>),
}

impl<'a> PodBuilder<'a> {
    /// A builder for the pods of `workload`.
    ///
    /// # Errors
    ///
    /// If the workload's name or common spec could not go into a pod.
    pub fn new(
        workload: &'a dyn KaiwoWorkload,
        config: &'a KaiwoConfigSpec,
        cluster: &ClusterContext,
    ) -> Result<Self, InvalidSpec> {
        let spec = workload.common_spec();
        let name = workload.object_meta().name.as_deref().unwrap_or_default();
        rules::check_labelled_name(name, "metadata.name")?;
        rules::check_common(spec, config)?;
        let storage = Storage::of(workload, config)?;
        let mut attachments: Vec<_> = storage.attachments().cloned().collect();
        for (index, secret) in spec.secret_volumes.iter().enumerate() {
            attachments.push(attach_secret(
                secret,
                &format!("spec.secretVolumes[{index}]"),
            )?);
        }
        Ok(Self {
            workload,
            spec,
            config,
            shape: GpuShape::of(spec, &cluster.gpus)?,
            attachments,
            hf_home: storage.hf_home(),
        })
    }

    /// The template to start from when the user supplies none: one container with this name, and
    /// `shm_size` of shared memory. Unless `dangerous`, it runs as user 1000.
    #[doc(alias = "GetPodTemplate")]
    pub fn default_template(
        config: &KaiwoConfigSpec,
        container: &str,
        shm_size: Quantity,
        dangerous: bool,
    ) -> Value {
        let security = (!dangerous).then(template::security_context);
        without_nulls(&json!({"spec": {
            "schedulerName": config.scheduling.kube_scheduler_name,
            "restartPolicy": "Never",
            "securityContext": security,
            "containers": [{
                "name": container,
                "imagePullPolicy": "Always",
                "volumeMounts": [{"name": "dshm", "mountPath": "/dev/shm"}],
            }],
            "volumes": [{"name": "dshm", "emptyDir": {"medium": "Memory", "sizeLimit": shm_size}}],
        }}))
    }

    /// How many replicas to run, and the GPUs that [`build`](Self::build) gives each.
    pub fn shape(&self) -> GpuShape {
        self.shape
    }

    /// The labels for a child that Kueue queues: the queue, the priority class, and the workload's.
    pub fn child_labels(&self) -> BTreeMap<String, String> {
        let mut labels = self.queue_labels().collect();
        labels::stamp(&mut labels, self.workload);
        labels
    }

    /// `template`, completed as one replica. Errors call it `field`.
    ///
    /// # Errors
    ///
    /// If the template is malformed, or the API server or Kueue would refuse a pod made of it.
    #[doc(alias = "UpdatePodSpec")]
    pub fn build(&self, template: &Value, field: &str) -> Result<Value, InvalidSpec> {
        let template = self.complete(template, field, Role::Replica)?;
        Ok(json!(template.with_unique_variables()))
    }

    pub(crate) fn queue_labels(&self) -> impl Iterator<Item = (String, String)> {
        let labels = [
            (keys::QUEUE_NAME, self.spec.queue(self.config)),
            (keys::PRIORITY_CLASS, &self.spec.priority_class),
        ];
        let given = labels.into_iter().filter(|(_, value)| !value.is_empty());
        given.map(|(key, value)| (key.to_owned(), value.to_owned()))
    }

    pub(crate) fn complete(
        &self,
        template: &Value,
        field: &str,
        role: Role,
    ) -> Result<Template, InvalidSpec> {
        // Kubernetes' own type knows the shape of the fields that ours only passes on.
        decode::<PodTemplateSpec>(template, field)?;
        let mut template: Template = decode(template, field)?;
        rules::check_supplied(&template, field)?;
        rules::check_volumes(&template.spec, &self.attachments, field)?;
        self.add_metadata(&mut template.metadata);
        rules::check_kueue_keys(&template.metadata)?;
        self.add_to_all_containers(&mut template.spec);
        self.add_to_main_containers(&mut template.spec, field, role)?;
        for container in template.spec.all_containers() {
            env::reduce_repeats(&mut container.env);
        }
        resources::complete_pod_level(&mut template.spec, &format!("{field}.spec.resources"))?;
        self.require_models(&mut template.spec.affinity)
            .map_err(|error| {
                InvalidSpec::caused_by(format_args!("{field}.spec.affinity"), error)
            })?;
        self.tolerate_gpu_nodes(&mut template.spec);
        Ok(template)
    }

    fn add_metadata(&self, metadata: &mut Metadata) {
        let Metadata {
            labels,
            annotations,
            ..
        } = metadata;
        labels.extend(self.spec.pod_template_spec_labels.clone());
        labels::stamp(labels, self.workload);

        annotations.extend(labels::inherited_annotations(self.workload.object_meta()));

        let topologies = [
            (keys::REQUIRED_TOPOLOGY, &self.spec.required_topology_label),
            (
                keys::PREFERRED_TOPOLOGY,
                &self.spec.preferred_topology_label,
            ),
        ];
        if let Some((key, label)) = topologies.into_iter().find(|(_, label)| !label.is_empty()) {
            // Kueue allows a pod only one of these.
            annotations.retain(|key, _| !rules::TOPOLOGY_ANNOTATIONS.contains(&key.as_str()));
            annotations.insert(key.to_owned(), label.clone());
        }
    }

    fn add_to_all_containers(&self, pod: &mut PodSpec) {
        for secret in &self.spec.image_pull_secrets {
            // The list is keyed by name in KubeRay's and Kueue's schemas.
            if !pod.image_pull_secrets.contains(secret) {
                pod.image_pull_secrets.push(secret.clone());
            }
        }
        let added = &self.attachments;
        pod.volumes.extend(added.iter().map(|a| a.volume.clone()));
        for container in pod.all_containers() {
            let mounts = added.iter().map(|a| a.mount.clone());
            container.volume_mounts.extend(mounts);
            let variables = self.spec.env.iter().chain(&self.hf_home);
            container.env.extend(variables.cloned());
        }
    }

    fn add_to_main_containers(
        &self,
        pod: &mut PodSpec,
        field: &str,
        role: Role,
    ) -> Result<(), InvalidSpec> {
        let shape = self.shape;
        let counts = [
            EnvVar::new("NUM_GPUS", shape.total().to_string()),
            EnvVar::new("NUM_REPLICAS", shape.replicas.to_string()),
            EnvVar::new("NUM_GPUS_PER_REPLICA", shape.gpus_per_replica.to_string()),
        ];
        let gpu_key = gpu::resource_key(&self.spec.vendor(), self.config);
        let (mut gpus, memory) = match role {
            Role::Replica => (Some((gpu_key, shape.gpus_per_replica)), None),
            Role::Head(memory) => (None, memory),
        };
        for (index, container) in pod.containers.iter_mut().enumerate() {
            let field = format!("{field}.spec.containers[{index}].resources");
            container.env.extend_from_slice(&counts);
            let images = [
                &container.image,
                &self.spec.image,
                &self.config.ray.default_ray_image,
            ];
            let image = images.into_iter().find(|image| !image.is_empty()).cloned();
            container.image =
                image.ok_or_else(|| InvalidSpec::new("spec.image", "name an image"))?;
            let defaults = resources::Defaults {
                config: self.config,
                workload: &self.spec.resources,
                pod: pod.resources.as_ref(),
                gpus: gpus.take(),
                memory,
            };
            defaults.fill(&mut container.resources, &field)?;
        }
        Ok(())
    }

    fn require_models(&self, affinity: &mut Value) -> Result<(), PathError> {
        if self.spec.gpu_models.is_empty() || self.shape.gpus_per_replica == 0 {
            return Ok(());
        }
        let root = FieldPath::default();
        let terms = root
            .key("nodeAffinity")
            .key("requiredDuringSchedulingIgnoredDuringExecution")
            .key("nodeSelectorTerms")
            .entry(affinity)?;
        if terms.is_null() || *terms == json!([]) {
            *terms = json!([{}]);
        }
        let wanted =
            json!({"key": GPU_MODEL_LABEL, "operator": "In", "values": self.spec.gpu_models});
        // Terms are alternatives, so each of them has to ask for the model.
        for term in terms.as_array_mut().into_iter().flatten() {
            match root.key("matchExpressions").entry(term)? {
                Value::Array(expressions) => expressions.push(wanted.clone()),
                absent => *absent = json!([wanted]),
            }
        }
        Ok(())
    }

    fn tolerate_gpu_nodes(&self, pod: &mut PodSpec) {
        let nodes = &self.config.nodes;
        // Every GPU request has an equal limit, but a limit may stand alone.
        let mut limits = pod.containers.iter().flat_map(|c| &c.resources.limits);
        let has_gpus = limits.any(|(key, n)| n.is_positive() && gpu::is_gpu_key(key, self.config));
        let toleration = json!({"key": nodes.default_gpu_taint_key, "operator": "Exists", "effect": "NoSchedule"});
        if nodes.add_taints_to_gpu_nodes && has_gpus && !pod.tolerations.contains(&toleration) {
            pod.tolerations.push(toleration);
        }
    }
}

impl fmt::Debug for PodBuilder<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PodBuilder")
            .field("workload", &self.workload.object_meta().name)
            .field("shape", &self.shape)
            .finish_non_exhaustive()
    }
}

fn attach_secret(secret: &SecretVolume, field: &str) -> Result<Attachment, InvalidSpec> {
    let SecretVolume {
        name,
        secret_name,
        key,
        sub_path,
        mount_path,
    } = secret;
    check_name(
        NameRule::DnsSubdomain,
        secret_name,
        format_args!("{field}.secretName"),
    )?;
    let source = if key.is_empty() || sub_path.is_empty() || key == sub_path {
        json!({"secretName": secret_name})
    } else {
        rules::check_secret_key(key, &format!("{field}.key"))?;
        json!({"secretName": secret_name, "items": [{"key": key, "path": sub_path}]})
    };
    let mut attachment = Attachment::new(field, name, ("secret", source), mount_path);
    attachment.mount.sub_path.clone_from(sub_path);
    Ok(attachment)
}

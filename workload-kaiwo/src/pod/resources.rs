//! Filling in the requests and limits of a container, and of a pod as a whole.

use serde_json::json;
use workload_core::names::NameRule;
use workload_core::resources::{PodRequests, Quantity, ResourceList};

use super::template::PodSpec;
use crate::api::{KaiwoConfigSpec, Resources};
use crate::error::{InvalidSpec, check_name, ensure};
use crate::gpu;

const GI: i64 = 1 << 30;

/// What a container gets where it states nothing itself.
pub(crate) struct Defaults<'a> {
    pub(crate) config: &'a KaiwoConfigSpec,
    pub(crate) workload: &'a Resources,
    /// Pod-level resources, which take the place of the default amounts.
    pub(crate) pod: Option<&'a Resources>,
    /// The resource name and the count. `None` also keeps out the GPUs of `workload`.
    pub(crate) gpus: Option<(&'a str, u32)>,
    /// Memory that takes the place of the workload's.
    pub(crate) memory: Option<Quantity>,
}

impl Defaults<'_> {
    /// Completes `own`, the value of `field`, and checks the result.
    pub(crate) fn fill(&self, own: &mut Resources, field: &str) -> Result<(), InvalidSpec> {
        let stated = own.clone();
        self.fill_list(&mut own.requests, &self.workload.requests);
        self.fill_list(&mut own.limits, &self.workload.limits);
        for (resource, usual) in self.usual() {
            if self.pod.is_some_and(|pod| states(pod, resource)) {
                continue;
            }
            // A value that nobody asked for gives way to one that somebody did.
            let (request, limit) = (own.requests.get(resource), own.limits.get(resource));
            let (request, limit) = (
                request.map_or_else(|| limit.map_or(usual, |limit| usual.min(*limit)), |r| *r),
                limit.map_or_else(
                    || request.map_or(usual, |request| usual.max(*request)),
                    |l| *l,
                ),
            );
            own.requests.insert(resource.to_owned(), request);
            own.limits.insert(resource.to_owned(), limit);
        }
        check(own, |resource| {
            if states(&stated, resource) {
                field
            } else {
                "spec.resources"
            }
        })
    }

    fn fill_list(&self, own: &mut ResourceList, workload: &ResourceList) {
        if let Some((key, count @ 1..)) = self.gpus {
            own.entry(key.to_owned())
                .or_insert(Quantity::from_units(count.into()));
        }
        let mut inherited = workload.clone();
        inherited.retain(|resource, _| match resource.as_str() {
            "memory" => self.memory.is_none(),
            _ => self.gpus.is_some() || !gpu::is_gpu_key(resource, self.config),
        });
        own.fill_from(&inherited);
    }

    fn usual(&self) -> [(&'static str, Quantity); 2] {
        let (cpu, memory) = match self.gpus {
            Some((_, count @ 1..)) => {
                (4 * i64::from(count), (32 * GI).saturating_mul(count.into()))
            }
            _ => (2, 16 * GI),
        };
        [
            ("cpu", Quantity::from_units(cpu)),
            (
                "memory",
                self.memory.unwrap_or(Quantity::from_bytes(memory)),
            ),
        ]
    }
}

fn states(resources: &Resources, resource: &str) -> bool {
    resources.requests.contains_key(resource) || resources.limits.contains_key(resource)
}

/// Checks the pod-level resources at `field` against the containers', and fills in their requests.
///
/// The API server fills them in on a pod, which is too late when Kueue charges a template.
pub(crate) fn complete_pod_level(pod: &mut PodSpec, field: &str) -> Result<(), InvalidSpec> {
    let Some(own) = &mut pod.resources else {
        return Ok(());
    };
    let containers = json!({"containers": pod.containers, "initContainers": pod.init_containers});
    let PodRequests(needed) = PodRequests::from_spec(&containers)
        .map_err(|error| InvalidSpec::caused_by(field, error))?;
    for (resource, limit) in &own.limits {
        let request = needed
            .get(resource)
            .filter(|_| !resource.starts_with("hugepages-"));
        own.requests
            .entry(resource.clone())
            .or_insert(*request.unwrap_or(limit));
        ensure(
            pod.containers
                .iter()
                .all(|it| it.resources.limits.amount(resource) <= *limit),
            format_args!("{field}.limits[{resource}]"),
            format_args!("a container's limit is above the pod's {limit}"),
        )?;
    }
    for (resource, request) in &own.requests {
        let (field, needed) = (
            format!("{field}.requests[{resource}]"),
            needed.amount(resource),
        );
        ensure(
            resource == "cpu" || resource == "memory" || resource.starts_with("hugepages-"),
            &field,
            "a pod can state only cpu, memory and hugepages-<size>: move it to a container",
        )?;
        ensure(
            needed <= *request,
            &field,
            format_args!("the containers request {needed}, which is above the pod's {request}"),
        )?;
    }
    check(own, |_| field)
}

/// The API server's and Kueue's rules. `field_of` says where a resource's amounts came from.
pub(crate) fn check<'a>(
    resources: &Resources,
    field_of: impl Fn(&str) -> &'a str,
) -> Result<(), InvalidSpec> {
    let Resources {
        requests, limits, ..
    } = resources;
    for (side, list) in [("requests", requests), ("limits", limits)] {
        for (resource, amount) in list {
            let field = format!("{}.{side}[{resource}]", field_of(resource));
            check_name(NameRule::LabelKey, resource, &field)?;
            let is_pages = resource.starts_with("hugepages-");
            let is_shared = ["cpu", "memory", "ephemeral-storage"].contains(&resource.as_str());
            let is_extended = resource.contains('/') && !resource.contains("kubernetes.io/");
            ensure(
                is_shared || is_pages || resource.contains('/'),
                &field,
                "use cpu, memory, ephemeral-storage, hugepages-<size> or a name with a domain, such as amd.com/gpu",
            )?;
            ensure(
                !amount.is_negative(),
                &field,
                format_args!("{amount} is negative"),
            )?;
            ensure(
                !is_extended || amount.round_up_to_units() == *amount,
                &field,
                format_args!("{amount} is not a whole number"),
            )?;
            let limit = limits.get(resource);
            if is_extended || is_pages {
                ensure(
                    limit == Some(amount),
                    &field,
                    format_args!(
                        "the request is {amount} and the limit {}, but {resource} cannot be overcommitted: set both to the same",
                        limit.map_or("absent".to_owned(), Quantity::to_string)
                    ),
                )?;
            } else if let Some(limit) = limit {
                ensure(
                    amount <= limit,
                    &field,
                    format_args!("the request of {amount} is above the limit of {limit}"),
                )?;
            }
        }
    }
    Ok(())
}

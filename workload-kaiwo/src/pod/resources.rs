//! Filling in the requests and limits of a container.

use workload_core::names::NameRule;
use workload_core::resources::{Quantity, ResourceList};

use crate::api::{KaiwoConfigSpec, Resources};
use crate::error::{InvalidSpec, check_name, ensure};
use crate::gpu;

const GI: i64 = 1 << 30;

/// What a container gets where it states nothing itself.
pub(super) struct Defaults<'a> {
    pub(super) config: &'a KaiwoConfigSpec,
    pub(super) workload: &'a Resources,
    /// The resource name and the count. `None` also keeps out the GPUs of `workload`.
    pub(super) gpus: Option<(&'a str, u32)>,
    /// Memory that takes the place of the workload's.
    pub(super) memory: Option<Quantity>,
}

impl Defaults<'_> {
    /// Completes `own`, the value of `field`, and checks the result.
    pub(super) fn fill(&self, own: &mut Resources, field: &str) -> Result<(), InvalidSpec> {
        let stated = own.clone();
        self.fill_list(&mut own.requests, &self.workload.requests);
        self.fill_list(&mut own.limits, &self.workload.limits);
        for (resource, usual) in self.usual() {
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
            let is_own =
                stated.requests.contains_key(resource) || stated.limits.contains_key(resource);
            if is_own { field } else { "spec.resources" }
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

/// The API server's and Kueue's rules. `field_of` says where a resource's amounts came from.
pub(super) fn check<'a>(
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

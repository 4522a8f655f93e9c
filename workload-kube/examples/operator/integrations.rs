//! The reconcilers and webhooks behind each name of `--integrations`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use workload_appwrapper::{ComponentKinds, v1beta1, v1beta2};
use workload_core::kueue::pod::{PodIntegration, PodWebhook};
use workload_core::kueue::serving::ServingKind;
use workload_core::kueue::{JobDescription, JobKind, JobReconciler, KueueVersion, Options};
use workload_core::manifest;
use workload_core::object::ApiResource;
use workload_kaiwo::{KaiwoReconciler, KaiwoService};
use workload_kube::operator::Operator;

use Integration::{
    Appwrapper, AppwrapperChildren, AppwrapperQueue, Deployment, Job, Kaiwo, Leaderworkerset, Mcad,
    Pod, Statefulset,
};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub(crate) enum Integration {
    /// Queue batch/v1 Jobs with Kueue
    Job,
    /// Queue plain pods and pod groups with Kueue
    Pod,
    /// Queue the pods of Deployments with Kueue; turns on pod
    Deployment,
    /// Queue each StatefulSet with Kueue; turns on pod
    Statefulset,
    /// Queue each replica of a LeaderWorkerSet with Kueue; turns on pod
    Leaderworkerset,
    /// Run v1beta2 AppWrappers
    Appwrapper,
    /// Queue v1beta2 AppWrappers with Kueue
    AppwrapperQueue,
    /// Admit the Workloads of wrapped objects, for a Kueue that does not know AppWrappers
    AppwrapperChildren,
    /// Queue and run MCAD's v1beta1 AppWrappers
    Mcad,
    /// Run each KaiwoService as a Deployment or a RayService
    Kaiwo,
}

/// What to run, known to go together.
pub(crate) struct Selection {
    wanted: BTreeSet<Integration>,
    descriptions: Vec<JobDescription>,
    options: Options,
}

pub(crate) fn select(
    wanted: &[Integration],
    declared: &[PathBuf],
    options: Options,
) -> Result<Selection> {
    let mut wanted: BTreeSet<_> = wanted.iter().copied().collect();
    if !wanted.is_disjoint(&[Deployment, Statefulset, Leaderworkerset].into()) {
        wanted.insert(Pod);
    }
    let descriptions = descriptions(declared)?;
    check(&wanted, &descriptions)?;
    Ok(Selection {
        wanted,
        descriptions,
        options,
    })
}

pub(crate) fn operator(selection: Selection, kueue: KueueVersion, elastic: bool) -> Operator {
    let (wanted, descriptions) = (selection.wanted, selection.descriptions);
    // What a queued job creates must not be queued again. The built-in kinds are known already.
    let kinds = descriptions.iter().map(|kind| kind.resource().clone());
    let options = selection.options.kueue_version(kueue);
    let options = kinds.clone().fold(options, Options::queued_owner);
    let for_jobs = if elastic {
        options.clone().elastic_jobs()
    } else {
        options.clone()
    };
    let wrappable = kinds.fold(ComponentKinds::default(), ComponentKinds::with);
    let mut config = v1beta2::Config::new().component_kinds(wrappable.clone());
    if wanted.contains(&AppwrapperChildren) {
        config = config.label_children();
    }

    let mut operator = Operator::new();
    for integration in wanted {
        operator = match integration {
            Job => operator.queue_jobs(JobKind::batch(), for_jobs.clone()),
            Pod => operator
                .reconciler(JobReconciler::new(PodIntegration::new(), options.clone()))
                .webhook(PodWebhook::defaulting(options.clone()))
                .webhook(PodWebhook::validating(options.clone())),
            Deployment => operator.queue_serving(ServingKind::Deployment, options.clone()),
            Statefulset => operator.queue_serving(ServingKind::StatefulSet, options.clone()),
            Leaderworkerset => {
                operator.queue_serving(ServingKind::LeaderWorkerSet, options.clone())
            }
            Appwrapper => operator
                .reconciler(v1beta2::LifecycleReconciler::new(config.clone()))
                .webhook(v1beta2::AppWrapperWebhook::defaulting(config.clone()))
                .webhook(v1beta2::AppWrapperWebhook::validating(config.clone())),
            AppwrapperQueue => {
                operator.queue_jobs(JobKind::<v1beta2::AppWrapper>::of(), options.clone())
            }
            AppwrapperChildren => operator.reconciler(v1beta2::ChildWorkloadReconciler::new(kueue)),
            Mcad => operator
                .namespaced_kind(ApiResource::of::<v1beta1::ClusterInfo>())
                .reconciler(v1beta1::CapacityReconciler::new())
                .reconciler(v1beta1::DispatchReconciler::new())
                .reconciler(v1beta1::LifecycleReconciler::new(wrappable.clone()))
                .webhook(v1beta1::AppWrapperWebhook::validating(wrappable.clone())),
            Kaiwo => operator
                .reconciler(KaiwoReconciler::new())
                .namespaced_kind(ApiResource::of::<KaiwoService>())
                .namespaced_kind(ApiResource::from_static(
                    "kaiwo.silogen.ai/v1alpha1",
                    "KaiwoJob",
                    "kaiwojobs",
                )),
        };
    }
    for description in descriptions {
        operator = operator.queue_jobs(JobKind::declared(description), for_jobs.clone());
    }
    operator
}

fn check(wanted: &BTreeSet<Integration>, descriptions: &[JobDescription]) -> Result<()> {
    let newer = [Appwrapper, AppwrapperQueue, AppwrapperChildren];
    ensure!(
        !wanted.contains(&Mcad) || wanted.is_disjoint(&newer.into()),
        "mcad cannot run beside the appwrapper integrations: their CRDs have the same name"
    );
    let built_in = wanted.iter().filter_map(|integration| match integration {
        Job => Some("jobs.batch"),
        Pod => Some("pods"),
        Deployment => Some("deployments.apps"),
        Statefulset => Some("statefulsets.apps"),
        Leaderworkerset => Some("leaderworkersets.leaderworkerset.x-k8s.io"),
        AppwrapperQueue => Some("appwrappers.workload.codeflare.dev"),
        _ => None,
    });
    let mut queued: BTreeSet<_> = built_in.map(str::to_owned).collect();
    for name in descriptions.iter().map(|kind| kind.resource().to_string()) {
        ensure!(queued.insert(name.clone()), "{name} would be queued twice");
    }
    Ok(())
}

fn descriptions(files: &[PathBuf]) -> Result<Vec<JobDescription>> {
    let mut descriptions = Vec::new();
    for file in files {
        let documents = manifest::read(file)?;
        ensure!(!documents.is_empty(), "{} is empty", file.display());
        for document in documents {
            let description = JobDescription::from_json(&document);
            descriptions.push(description.with_context(|| file.display().to_string())?);
        }
    }
    Ok(descriptions)
}

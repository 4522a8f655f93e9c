//! All that is added to the operator so that Kueue queues Trainings.

use k8s_openapi::api::core::v1::Pod;
use workload_core::kueue::{
    Completion, GenericJob, JobError, JobKind, Options, PodSet, PodSetInfo,
};
use workload_core::object::ApiResource;
use workload_core::reconcile::Permission;
use workload_core::reconcile::Verb::{Create, Delete, List, Watch};
use workload_kube::operator::{LeaderTask, Operator};

use super::{controller, training::Training};

pub(crate) fn operator(namespace: Option<String>) -> Operator {
    let operator = namespace.iter().fold(Operator::new(), Operator::namespace);
    let (trainings, pods) = (ApiResource::of_kube::<Training>(), ApiResource::of::<Pod>());
    let run = move |client| controller::run(client, namespace.clone());
    let controller = LeaderTask::new("training", run)
        .permit(Permission::new(&trainings, [List, Watch]))
        .permit(Permission::status(&trainings))
        .permit(Permission::new(&pods, [List, Watch, Create, Delete]));
    operator
        .task(controller)
        .queue_jobs(JobKind::<Training>::of(), Options::new())
}

impl GenericJob for Training {
    fn is_suspended(&self) -> bool {
        self.spec.suspend
    }

    fn suspend(&mut self) {
        self.spec.suspend = true;
    }

    fn pod_sets(&self) -> Result<Vec<PodSet>, JobError> {
        let pod_set = |(role, count, template)| PodSet::new(role, count, &template);
        self.roles().into_iter().map(pod_set).collect()
    }

    fn run(&mut self, infos: &[PodSetInfo]) -> Result<(), JobError> {
        self.spec.placement = PodSetInfo::exactly::<2>(infos)?.to_vec();
        self.spec.suspend = false;
        Ok(())
    }

    fn restore(&mut self, _: &[PodSetInfo]) -> Result<bool, JobError> {
        Ok(!std::mem::take(&mut self.spec.placement).is_empty())
    }

    fn finished(&self) -> Option<Completion> {
        let status = self.status.as_ref().filter(|status| status.active == 0)?;
        Some(if status.succeeded? {
            Completion::Succeeded("The launcher succeeded".into())
        } else {
            Completion::Failed("A pod failed".into())
        })
    }

    fn is_active(&self) -> bool {
        self.status.as_ref().is_some_and(|it| it.active > 0)
    }

    fn pods_ready(&self) -> bool {
        (self.status.as_ref()).is_some_and(|it| it.active > 0 && it.running == it.active)
    }
}

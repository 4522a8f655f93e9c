use k8s_openapi::api::core::v1::Pod;
use workload_core::kueue::*;
use workload_core::object::ApiResource;
use workload_core::reconcile::{Permission, Verb::*};
use workload_kube::operator::{LeaderTask, Operator};

use super::controller::{Sweep, run};

pub fn operator(namespace: String) -> Operator {
    let operator = Operator::new().namespace(&namespace);
    let pods = Permission::new(&ApiResource::of::<Pod>(), [List, Watch, Create, Delete]);
    let status = Permission::status(&ApiResource::of_kube::<Sweep>());
    let task = LeaderTask::new("sweep", move |client| run(client, namespace.clone()));
    let operator = operator.task(task.permit(pods).permit(status));
    operator.queue_jobs(JobKind::<Sweep>::of(), Options::new())
}

impl GenericJob for Sweep {
    fn is_suspended(&self) -> bool {
        self.spec.suspend
    }

    fn suspend(&mut self) {
        self.spec.suspend = true;
    }

    fn pod_sets(&self) -> Result<Vec<PodSet>, JobError> {
        let count = self.spec.rates.len().try_into().map_err(JobError::other)?;
        Ok(vec![PodSet::new("trials", count, &self.template(""))?])
    }

    fn run(&mut self, infos: &[PodSetInfo]) -> Result<(), JobError> {
        self.spec.placement = PodSetInfo::exactly::<1>(infos)?.to_vec();
        self.spec.suspend = false;
        Ok(())
    }

    fn restore(&mut self, _: &[PodSetInfo]) -> Result<bool, JobError> {
        Ok(!std::mem::take(&mut self.spec.placement).is_empty())
    }

    fn finished(&self) -> Option<Completion> {
        let is_over = self.progress().ended == self.spec.rates.len();
        is_over.then(|| Completion::Succeeded("Every trial has ended".into()))
    }

    fn is_active(&self) -> bool {
        self.progress().active > 0
    }

    fn pods_ready(&self) -> bool {
        self.progress().running + self.progress().ended == self.spec.rates.len()
    }
}

//! All that Kueue needs to know about a Render.

use workload_core::kueue::{
    Completion, GenericJob, JobError, JobKind, JobReconciler, Options, PodSet, PodSetInfo,
};

use super::render::{CONTROLLER, RENDERS, Render};

pub(crate) fn reconciler() -> JobReconciler<JobKind<Render>> {
    JobReconciler::new(JobKind::new(RENDERS), Options::new())
}

impl GenericJob for Render {
    fn is_suspended(&self) -> bool {
        self.spec.suspend
    }

    fn suspend(&mut self) {
        self.spec.suspend = true;
    }

    fn pod_sets(&self) -> Result<Vec<PodSet>, JobError> {
        let workers = PodSet::new("workers", self.spec.workers, &self.spec.template)?;
        Ok(vec![workers])
    }

    fn run(&mut self, infos: &[PodSetInfo]) -> Result<(), JobError> {
        let [workers] = PodSetInfo::exactly(infos)?;
        workers.merge_into(&mut self.spec.template)?;
        self.spec.suspend = false;
        Ok(())
    }

    fn restore(&mut self, infos: &[PodSetInfo]) -> Result<bool, JobError> {
        let [workers] = PodSetInfo::exactly(infos)?;
        workers.restore(&mut self.spec.template)
    }

    fn finished(&self) -> Option<Completion> {
        match (self.status.active, self.status.failed) {
            (0, 1..) => Some(Completion::Failed("A worker failed".into())),
            _ if self.status.succeeded < self.spec.workers => None,
            _ => Some(Completion::Succeeded("All workers succeeded".into())),
        }
    }

    fn is_active(&self) -> bool {
        self.status.active > 0
    }

    fn pods_ready(&self) -> bool {
        self.status.running.saturating_add(self.status.succeeded) >= self.spec.workers
    }

    fn controller_name() -> Option<&'static str> {
        Some(CONTROLLER)
    }
}

use super::kubernetes::{has_replicas, replicas_are_ready};
use crate::kinds::entry::{KnownKind, TemplateChange};
use crate::kinds::fields::{name, path};
use crate::kinds::layout::{CountFactor, CountRule, TemplateLayout};
use crate::object::Gvk;

pub(in crate::kinds) fn leader_worker_set() -> KnownKind {
    let layout = |name: &str| TemplateLayout {
        template: path(&format!("spec.leaderWorkerTemplate.{name}Template")),
        name: Some(name.to_owned()),
        count: vec![CountFactor::new(path("spec.replicas"))],
        ..TemplateLayout::default()
    };
    let workers = TemplateLayout {
        hosts: Some(path("spec.leaderWorkerTemplate.size")),
        rule: CountRule::LessTheLeader,
        ..layout("worker").required()
    };
    KnownKind {
        wrapped_by_default: true,
        layouts: vec![layout("leader"), workers],
        template_change: TemplateChange::RolledOut,
        pod_owners: vec![Gvk::from_static("apps/v1", "StatefulSet")],
        pod_labels: |it| vec![("leaderworkerset.sigs.k8s.io/name", name(it))],
        active: has_replicas,
        ready: replicas_are_ready,
        ..KnownKind::new(
            "leaderworkerset.x-k8s.io/v1",
            "LeaderWorkerSet",
            "leaderworkersets",
        )
    }
}

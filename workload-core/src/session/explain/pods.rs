//! Why an object's pods do not run.

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use serde::Deserialize;
use serde_json::Value;

use super::facts::{Deduced, Facts, Subject, condition, is_owned_by, last_seen, message};
use super::lookup::{Lookup, Target};
use super::reason::Reason;
use crate::kinds::{KnownKind, PodPhase};
use crate::object::{ApiResource, Gvk};
use crate::session::pod::{POD, PodFamily};
use crate::session::prepare::{items, text};
use crate::session::{Obstacle, ObstacleKind, PodQuery, PodSummary};

/// Conditions that say why there are no pods: an AppWrapper's, MCAD's and a KaiwoService's.
const COMPLAINTS: [(&str, &str); 6] = [
    ("Unhealthy", "True"),
    ("Pending", "True"),
    ("SpecAccepted", "False"),
    ("Schedulable", "False"),
    ("DownloadJobSucceeded", "False"),
    ("PvcReady", "False"),
];

/// The pods of one object that are not being deleted.
pub(super) struct Pods<'a> {
    family: PodFamily,
    all: Vec<(PodSummary, &'a Value)>,
}

impl<'a> Pods<'a> {
    /// `None` if they cannot be read.
    pub(super) fn of(facts: &'a Facts, subject: &Subject<'a>) -> Deduced<Option<Self>> {
        let family = PodFamily::with_group(&subject.gvk, subject.object);
        let mut found = Vec::new();
        for query in family.queries() {
            let PodQuery::Selector(selector) = query else {
                found.push(subject.object);
                continue;
            };
            let (pods, labels) = (ApiResource::of::<Pod>(), Target::Labels(selector.clone()));
            match facts.read(Lookup::new(&pods, subject.meta("namespace"), labels))? {
                Some(pods) => found.extend(pods),
                None => return Ok(None),
            }
        }
        let summarized = |pod| Some((PodSummary::deserialize(pod).ok()?, pod));
        let mut all = found.into_iter().filter_map(summarized).collect::<Vec<_>>();
        all.retain(|(pod, _)| !pod.deleting && family.has(pod));
        Ok(Some(Self { family, all }))
    }

    /// Among the pods that `counts`, the one with the gravest obstacle.
    pub(super) fn gravest(
        &self,
        counts: impl Fn(&PodSummary) -> bool,
    ) -> Option<(Subject<'a>, &Obstacle)> {
        let those = self.all.iter().filter(|(pod, _)| counts(pod));
        let unready = those.filter_map(|(pod, object)| Some((*object, pod.obstacle.as_deref()?)));
        let (object, obstacle) = unready.min_by_key(|(_, obstacle)| obstacle.kind)?;
        Some((Subject { gvk: POD, object }, obstacle))
    }

    pub(super) fn explain(&self, facts: &Facts, subject: &Subject<'_>) -> Deduced<Reason> {
        let present = self
            .all
            .iter()
            .filter(|(pod, _)| pod.phase != PodPhase::Failed);
        let is_short = present.count() < self.family.expected().unwrap_or(1);
        if is_short && let Some(reason) = self.why_missing(facts, subject)? {
            return Ok(reason);
        }
        let is_unreplaced = |pod: &PodSummary| is_short && pod.phase == PodPhase::Failed;
        let gravest = (self.gravest(PodSummary::is_live)).or_else(|| self.gravest(is_unreplaced));
        Ok(match gravest {
            Some((pod, obstacle)) => of_pod(facts, &pod, obstacle)?,
            None if !is_short => Reason::Nothing,
            None if self.family.is_certain() => Reason::MissingPods,
            None => Reason::Unknown,
        })
    }

    fn why_missing(&self, facts: &Facts, subject: &Subject<'_>) -> Deduced<Option<Reason>> {
        let refused = |report| Reason::CannotCreatePods {
            message: message(report),
        };
        if let Some(failure) = condition(subject.object, "ReplicaFailure", "True") {
            return Ok(Some(refused(failure)));
        }
        if let Some(complaint) = complaint(subject.object) {
            return Ok(Some(complaint));
        }
        // An Event outlives its cause. One from before the newest pod is taken to have.
        let newest = self.all.iter().map(|(_, pod)| last_seen(pod)).max();
        let is_refusal = |event: &&Value| {
            let reason = text(event, "/reason");
            reason.starts_with("Failed")
                && reason.contains("Create")
                && Some(last_seen(event)) >= newest
        };
        if let Some(event) = facts.events_of(subject)?.into_iter().rfind(is_refusal) {
            return Ok(Some(refused(event)));
        }
        if self.family.is_direct() {
            return Ok(None);
        }
        let others = facts.events(subject.meta("namespace"), "reason", "FailedCreate")?;
        let name = |event| text(event, "/involvedObject/name");
        let others = others.into_iter().filter(is_refusal);
        let Some(event) = others.max_by_key(|it| name(it).starts_with(subject.meta("name"))) else {
            return Ok(None);
        };
        let maker =
            Gvk::of_json(&event["involvedObject"]).filter(|it| KnownKind::find(it).is_some());
        let Some(maker) = maker else { return Ok(None) };
        let is_ours = facts
            .get(&subject.beside(maker, name(event)))?
            .is_some_and(|maker| {
                is_owned_by(maker.object, subject.meta("uid"))
                    || self.family.selects(&maker.object["spec"]["template"])
            });
        Ok(is_ours.then(|| refused(event)))
    }
}

pub(super) fn complaint(object: &Value) -> Option<Reason> {
    COMPLAINTS.into_iter().find_map(|(name, status)| {
        let found = condition(object, name, status)?;
        let mut said = ["/message", "/reason"]
            .map(|it| text(found, it))
            .into_iter();
        Some(Reason::Condition {
            name: name.to_owned(),
            message: said.find(|said| !said.is_empty())?.to_owned(),
        })
    })
}

fn of_pod(facts: &Facts, pod: &Subject<'_>, obstacle: &Obstacle) -> Deduced<Reason> {
    let (name, mut obstacle) = (pod.meta("name").to_owned(), obstacle.clone());
    let has_node = pod.object["spec"]["nodeName"].is_string();
    let blames_claim = obstacle
        .detail
        .to_lowercase()
        .contains("persistentvolumeclaim");
    match obstacle.kind {
        // While a volume is provisioned for its node, a pod has neither that node nor a condition.
        ObstacleKind::Unschedulable | ObstacleKind::Starting if blames_claim || !has_node => {
            let may_be_claim = blames_claim || obstacle.kind == ObstacleKind::Starting;
            if may_be_claim && let Some((claim, message)) = unbound_claim(facts, pod)? {
                return Ok(Reason::UnboundClaim {
                    pod: name,
                    claim,
                    message,
                });
            }
        }
        ObstacleKind::Starting => match facts.events_of(pod)?.last() {
            Some(event) if event["reason"] == "Pulling" => {
                let message = message(event);
                return Ok(Reason::Pulling { pod: name, message });
            }
            Some(event) if event["type"] == "Warning" && event["reason"] != "FailedScheduling" => {
                obstacle.detail = message(event);
            }
            _ => {}
        },
        _ => {}
    }
    Ok(Reason::Pod { name, obstacle })
}

/// The first of a pod's claims that is not bound, and why.
fn unbound_claim(facts: &Facts, pod: &Subject<'_>) -> Deduced<Option<(String, String)>> {
    let resource = ApiResource::of::<PersistentVolumeClaim>();
    for volume in items(&pod.object["spec"]["volumes"]) {
        let name = match volume["persistentVolumeClaim"]["claimName"].as_str() {
            Some(name) => name.to_owned(),
            None if volume["ephemeral"].is_null() => continue,
            None => format!("{}-{}", pod.meta("name"), text(volume, "/name")),
        };
        let lookup = Lookup::new(&resource, pod.meta("namespace"), Target::Name(name.clone()));
        match facts.read(lookup)? {
            Some([]) => return Ok(Some((name, "it does not exist".to_owned()))),
            Some([object, ..]) if object["status"]["phase"] != "Bound" => {
                let gvk = resource.gvk().clone();
                let last = facts.events_of(&Subject { gvk, object })?.pop();
                let why = last.map_or_else(|| "it is not bound".to_owned(), message);
                return Ok(Some((name, why)));
            }
            _ => {}
        }
    }
    Ok(None)
}

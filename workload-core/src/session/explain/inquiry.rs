use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Pod;
use serde_json::Value;

use super::explanation::Explanation;
use super::facts::{Deduced, Facts, Subject, is_owned_by, owner};
use super::lookup::{Answer, Lookup, Target};
use super::pods::{Pods, complaint};
use super::queue;
use super::reason::Reason;
use super::workloads::{self, Found, telling};
use crate::kinds::KnownKind;
use crate::kueue::pod::keys::{ADMISSION_GATE, GROUP_NAME, MANAGED};
use crate::kueue::{Workload, keys};
use crate::names::NameRule;
use crate::object::{ApiResource, Gvk, ObjectRef};
use crate::session::pod::POD;
use crate::session::prepare::items;
use crate::session::{Error, PodSummary};

const APP_WRAPPER: Gvk = Gvk::from_static("workload.codeflare.dev/v1beta2", "AppWrapper");

/// Works out why one object waits, from what has been read. It has no clock, and does no I/O.
///
/// [`ExplainClient::explain`](crate::session::ExplainClient::explain) drives it. It asks for at most
/// eight requests' worth of lookups.
///
/// ```
/// use serde_json::json;
/// use workload_core::object::{Gvk, ObjectRef};
/// use workload_core::session::{Answer, Finding, Inquiry};
///
/// let job = ObjectRef::namespaced(Gvk::new("batch/v1", "Job"), "lab", "train");
/// let mut inquiry = Inquiry::new(job);
/// let explanation = loop {
///     match inquiry.explain()? {
///         Finding::Explained(explanation) => break explanation,
///         Finding::Needs(lookup) if lookup.gvk.kind() == "Job" => {
///             inquiry.record(lookup, Answer::Found(vec![json!({"spec": {"suspend": true}})]));
///         }
///         Finding::Needs(lookup) => inquiry.record(lookup, Answer::Unserved),
///     }
/// };
/// assert_eq!(explanation.to_string(), "it is suspended (could not read: Workload)");
/// # Ok::<(), workload_core::session::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Inquiry {
    object: ObjectRef,
    facts: Facts,
}

/// How far an [`Inquiry`] gets with what it has.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Finding {
    /// It is done.
    Explained(Explanation),
    /// [Record](Inquiry::record) the answer to this, and ask again.
    Needs(Lookup),
}

impl Inquiry {
    /// An inquiry into an object of any kind. A pod group goes by the reference of its Workload,
    /// whether that exists or not.
    pub fn new(object: ObjectRef) -> Self {
        let facts = Facts::default();
        Self { object, facts }
    }

    /// Takes in what a lookup gave.
    pub fn record(&mut self, lookup: Lookup, answer: Answer) {
        self.facts.record(lookup, answer);
    }

    /// The explanation, or the next thing to read.
    ///
    /// # Errors
    ///
    /// If the object itself does not exist, is not served or may not be read.
    pub fn explain(&self) -> Result<Finding, Error> {
        let is_workload = self.object.gvk == Gvk::of::<Workload>();
        let deduced = if is_workload {
            self.of_workload()
        } else {
            self.of_object()
        };
        match deduced {
            Err(lookup) => Ok(Finding::Needs(*lookup)),
            Ok(explanation) => Ok(Finding::Explained(Explanation {
                unread: self.facts.unread(),
                ..explanation?
            })),
        }
    }

    fn of_object(&self) -> Deduced<Result<Explanation, Error>> {
        let (gvk, reference) = (self.object.gvk.clone(), &self.object);
        Ok(match self.facts.answer(Lookup::of(reference))? {
            Some(Answer::Found(found)) if let Some(object) = found.first() => {
                Ok(explain(&self.facts, &Subject { gvk, object })?)
            }
            Some(Answer::Denied(message)) => Err(Error::Denied {
                action: format!("read {reference}"),
                message: message.clone(),
            }),
            Some(Answer::Unserved) => Err(Error::UnservedKind(gvk)),
            _ => Err(Error::NotFound(reference.clone())),
        })
    }

    fn of_workload(&self) -> Deduced<Result<Explanation, Error>> {
        let (facts, namespace, name) = (&self.facts, &self.object.namespace, &self.object.name);
        let found = facts.of_kueue(workloads::WORKLOADS, namespace, &Target::Name(name.clone()))?;
        let found = found.unwrap_or_default();
        if let Some(workload) = telling(found) {
            if let Some(explanation) = queue::explain(facts, &workload)? {
                return Ok(Ok(explanation));
            }
            if let Some(job) = found.first().and_then(owner)
                && let Some(job) = facts.get(&job)?
            {
                return explain(facts, &job).map(Ok);
            }
            return Ok(Ok(Reason::Unknown.into()));
        }
        // A group has no Workload until it is complete. A name that no label holds is an annotation.
        let selector = if NameRule::LabelValue.accepts(name) {
            format!("{GROUP_NAME}={name}")
        } else {
            MANAGED.to_owned()
        };
        let lookup = Lookup::new(
            &ApiResource::of::<Pod>(),
            namespace,
            Target::Labels(selector),
        );
        let is_member = |pod: &&Value| workloads::links(pod) == workloads::Link::Name(name.clone());
        match facts
            .read(lookup)?
            .unwrap_or_default()
            .iter()
            .find(is_member)
        {
            Some(object) => explain(facts, &Subject { gvk: POD, object }).map(Ok),
            None => Ok(Err(Error::NotFound(self.object.clone()))),
        }
    }
}

fn explain(facts: &Facts, subject: &Subject<'_>) -> Deduced<Explanation> {
    let (object, known) = (subject.object, KnownKind::find(&subject.gvk));
    if let Some(outcome) = known.and_then(|kind| kind.outcome(object)) {
        return Ok(Reason::Ended(outcome).into());
    }
    if !subject.meta("deletionTimestamp").is_empty() {
        return Ok(Reason::Deleting.into());
    }
    if (subject.gvk.group(), subject.gvk.kind()) == ("kaiwo.silogen.ai", "KaiwoService") {
        return of_service(facts, subject);
    }
    let is_suspended = known.map_or(object["spec"]["suspend"] == true, |it| {
        it.is_suspended(object)
    });
    let names_queue = object["metadata"]["labels"][keys::QUEUE_NAME].is_string();
    // The pods of these are queued one by one.
    let is_relay = subject.gvk == POD || subject.gvk == Gvk::of::<Deployment>();
    if is_suspended || (names_queue && !is_relay) {
        let reason = match workloads::find_above(facts, subject)? {
            Found::Workload(workload) => match queue::explain(facts, &workload)? {
                Some(explanation) => return Ok(explanation),
                None if is_suspended => Some(Reason::NotStarted {
                    message: facts.last_warning(subject)?,
                }),
                None => None,
            },
            Found::None if is_suspended && names_queue => Some(no_workload(facts, subject)?),
            Found::None | Found::Unread => is_suspended.then_some(Reason::Suspended),
        };
        if let Some(reason) = reason {
            return Ok(reason.into());
        }
    }
    let Some(pods) = Pods::of(facts, subject)? else {
        let is_ready = known.is_some_and(|kind| kind.is_ready(object));
        return Ok(if is_ready {
            Reason::Nothing
        } else {
            Reason::Unknown
        }
        .into());
    };
    if let Some((pod, _)) = pods
        .gravest(PodSummary::is_live)
        .filter(|(pod, _)| awaits_quota(pod))
    {
        match workloads::find(facts, &pod)? {
            Found::Workload(workload) => {
                if let Some(explanation) = queue::explain(facts, &workload)? {
                    return Ok(explanation);
                }
            }
            Found::None => return Ok(no_workload(facts, &pod)?.into()),
            Found::Unread => {}
        }
    }
    Ok(pods.explain(facts, subject)?.into())
}

fn awaits_quota(pod: &Subject<'_>) -> bool {
    let gates = items(&pod.object["spec"]["schedulingGates"]);
    gates.iter().any(|gate| gate["name"] == ADMISSION_GATE)
}

fn no_workload(facts: &Facts, subject: &Subject<'_>) -> Deduced<Reason> {
    let message = facts.last_warning(subject)?;
    let mut events = facts.events_of(subject)?.into_iter();
    let last = events.rfind(|event| event["type"] == "Warning");
    let is_incomplete =
        subject.gvk == POD && last.is_some_and(|it| it["reason"] == "ErrWorkloadCompose");
    Ok(if is_incomplete {
        Reason::IncompleteGroup { message }
    } else {
        Reason::NoWorkload { message }
    })
}

/// A KaiwoService waits for what its child does, which has its name.
fn of_service(facts: &Facts, service: &Subject<'_>) -> Deduced<Explanation> {
    for gvk in [Gvk::of::<Deployment>(), APP_WRAPPER] {
        let child = facts.get(&service.beside(gvk, service.meta("name")))?;
        if let Some(child) = child.filter(|it| is_owned_by(it.object, service.meta("uid"))) {
            return explain(facts, &child);
        }
    }
    Ok(complaint(service.object).unwrap_or(Reason::Unknown).into())
}

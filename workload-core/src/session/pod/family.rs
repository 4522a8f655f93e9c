//! Which pods belong to an object of any kind.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::jiff::Timestamp;
use kube_core::{Selector, SelectorExt};
use serde::Deserialize;
use serde_json::Value;

use super::query::PodQuery;
use super::summary::{POD, PodSummary};
use crate::kinds::KnownKind;
use crate::kueue::pod::keys::{GROUP_NAME, GROUP_TOTAL_COUNT};
use crate::names::NameRule;
use crate::object::Gvk;
use crate::session::Strings;
use crate::session::prepare::text;

const MCAD: Gvk = Gvk::from_static("workload.codeflare.dev/v1beta1", "AppWrapper");

#[derive(Clone, Debug, Default)]
pub(in crate::session) struct PodFamily {
    kind: String,
    uid: String,
    /// Labels that hold a name also match the pods of an earlier object of that name.
    not_before: Option<Timestamp>,
    selectors: Vec<Selector>,
    queries: Vec<PodQuery>,
    /// Whether the object itself controls all its pods.
    is_direct: bool,
    expected: Option<usize>,
}

impl PodFamily {
    pub(in crate::session) fn of(gvk: &Gvk, object: &Value) -> Self {
        let (known, name) = (KnownKind::find(gvk), text(object, "/metadata/name"));
        let located = known.and_then(|kind| kind.locate(object).ok());
        let counts = located.map(|all| all.into_iter().map(|it| it.count.unsigned_abs() as usize));
        let mut family = Self {
            kind: gvk.kind().to_owned(),
            uid: text(object, "/metadata/uid").to_owned(),
            is_direct: known.is_none_or(KnownKind::controls_its_pods) && *gvk != MCAD,
            expected: counts.map(|counts| counts.fold(0, usize::saturating_add)),
            ..Self::default()
        };
        if *gvk == POD {
            family.queries = vec![PodQuery::Name(name.to_owned())];
            return family;
        }
        let own = LabelSelector::deserialize(&object["spec"]["selector"]).ok();
        let own = own.and_then(|own| Selector::try_from(own).ok());
        if let Some(own) = own.filter(|own| known.is_some() && !own.selects_all()) {
            family.selectors = vec![own];
        } else {
            let labels = match known {
                Some(kind) => kind.pod_labels(object),
                None if *gvk == MCAD => vec![("appwrapper.mcad.ibm.com", name)],
                None => Vec::new(),
            };
            let valid =
                |(_, value): &(_, &str)| !value.is_empty() && NameRule::LabelValue.accepts(value);
            let labels = labels.into_iter().filter(valid);
            family.selectors = labels.map(|(key, value)| labelled(key, value)).collect();
            family.not_before = text(object, "/metadata/creationTimestamp").parse().ok();
        }
        let selectors = family.selectors.iter().map(Selector::to_string);
        family.queries = selectors.map(PodQuery::Selector).collect();
        // Of any other kind, only the pods that it controls can be told.
        if known.is_none() && family.is_direct {
            family.queries = vec![PodQuery::Selector(String::new())];
        }
        family
    }

    /// The same, but for a member of a pod group: all the members that have the group's label.
    pub(in crate::session) fn with_group(gvk: &Gvk, object: &Value) -> Self {
        let metadata = &object["metadata"];
        let group = metadata["labels"][GROUP_NAME].as_str();
        let Some(group) = group.filter(|_| *gvk == POD) else {
            return Self::of(gvk, object);
        };
        let selector = labelled(GROUP_NAME, group);
        let total = metadata["annotations"][GROUP_TOTAL_COUNT].as_str();
        Self {
            queries: vec![PodQuery::Selector(selector.to_string())],
            selectors: vec![selector],
            expected: total.and_then(|total| total.parse().ok()),
            ..Self::default()
        }
    }

    /// Each finds some of the pods, and perhaps others that [`has`](Self::has) rules out.
    pub(in crate::session) fn queries(&self) -> &[PodQuery] {
        &self.queries
    }

    pub(in crate::session) fn has(&self, pod: &PodSummary) -> bool {
        match pod.controller.as_deref() {
            _ if self.kind == POD.kind() => pod.uid == self.uid,
            Some(owner) if owner.uid == self.uid => true,
            Some(owner) if self.is_direct || owner.kind == self.kind => false,
            _ => !self.selectors.is_empty() && pod.created_at >= self.not_before,
        }
    }

    /// Whether the pods of this template would have the family's labels.
    pub(in crate::session) fn selects(&self, template: &Value) -> bool {
        let labels = Strings::deserialize(&template["metadata"]["labels"]).unwrap_or_default();
        self.selectors.iter().any(|it| it.matches(&labels))
    }

    /// How many pods run at once, if the kind says.
    pub(in crate::session) fn expected(&self) -> Option<usize> {
        self.expected
    }

    pub(in crate::session) fn is_direct(&self) -> bool {
        self.is_direct
    }

    /// Whether finding no pod means that there is none.
    pub(in crate::session) fn is_certain(&self) -> bool {
        !self.selectors.is_empty() || self.expected.is_some()
    }
}

fn labelled(key: &str, value: &str) -> Selector {
    Selector::from_iter([(key.to_owned(), value.to_owned())])
}

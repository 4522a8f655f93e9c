use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::parse_bool;
use crate::admission::FieldError;
use crate::kueue::JobError;
use crate::kueue::keys::{
    POD_SET_GROUP, PREFERRED_TOPOLOGY, REQUIRED_TOPOLOGY, SLICE_CONSTRAINTS, SLICE_SIZE,
    SLICE_TOPOLOGY, UNCONSTRAINED_TOPOLOGY,
};
use crate::names::NameRule;

/// How close together the pods of a [`PodSet`](super::PodSet) must be. Levels are node labels.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[doc(alias = "PodSetTopologyRequest")]
#[non_exhaustive]
pub struct TopologyRequest {
    /// The level that all pods must share.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub required: Option<String>,
    /// The level that all pods should share.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preferred: Option<String>,
    /// Whether they may be anywhere.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unconstrained: Option<bool>,
    /// The level that the pods of each slice must share.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_set_slice_required_topology: Option<String>,
    /// The number of pods in a slice.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_set_slice_size: Option<i32>,
    /// Slices within slices, outermost first. It takes the place of the two fields above.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub podset_slice_required_topology_constraints: Vec<SliceConstraint>,
    /// Names the pod sets that are placed together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_set_group_name: Option<String>,
    /// The pod label that holds a pod's rank.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_index_label: Option<String>,
    /// The pod label that holds the rank of a pod's sub-group.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sub_group_index_label: Option<String>,
    /// The number of sub-groups.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sub_group_count: Option<i32>,
    /// All other fields.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

/// One layer of slices in a [`TopologyRequest`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[doc(alias = "PodsetSliceRequiredTopologyConstraint")]
#[non_exhaustive]
pub struct SliceConstraint {
    /// The level that the pods of each slice must share.
    pub topology: String,
    /// The number of pods in a slice.
    pub size: i32,
}

type Annotations = BTreeMap<String, String>;

impl TopologyRequest {
    pub(in crate::kueue) fn from_annotations(
        annotations: &Annotations,
    ) -> Result<Option<Self>, JobError> {
        let text = |key| annotations.get(key).cloned();
        let mut request = Self {
            required: text(REQUIRED_TOPOLOGY),
            ..Self::default()
        };
        if request.required.is_none() {
            request.preferred = text(PREFERRED_TOPOLOGY);
        }
        if request.names_a_level() {
            request.pod_set_group_name = text(POD_SET_GROUP);
        } else {
            request.unconstrained = unconstrained(annotations)?;
        }
        if let Some(layers) = slice_constraints(annotations)? {
            request.podset_slice_required_topology_constraints = layers;
        } else if annotations.contains_key(SLICE_TOPOLOGY) && annotations.contains_key(SLICE_SIZE) {
            request.pod_set_slice_required_topology = text(SLICE_TOPOLOGY);
            request.pod_set_slice_size = slice_size(annotations)?;
        }
        Ok(Some(request).filter(|request| *request != Self::default()))
    }

    fn names_a_level(&self) -> bool {
        self.required.is_some() || self.preferred.is_some()
    }

    /// Whether the user chose a placement, as opposed to the integration only ranking the pods.
    pub(in crate::kueue) fn is_explicit(&self) -> bool {
        self.names_a_level() || self.unconstrained.is_some()
    }
}

fn parsed<T>(
    annotations: &Annotations,
    key: &'static str,
    expected: &'static str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Option<T>, JobError> {
    let parse = |value: &String| {
        parse(value).ok_or_else(|| JobError::Annotation {
            key,
            value: value.clone(),
            expected,
        })
    };
    annotations.get(key).map(parse).transpose()
}

fn unconstrained(annotations: &Annotations) -> Result<Option<bool>, JobError> {
    parsed(
        annotations,
        UNCONSTRAINED_TOPOLOGY,
        "true or false",
        parse_bool,
    )
}

fn slice_size(annotations: &Annotations) -> Result<Option<i32>, JobError> {
    parsed(annotations, SLICE_SIZE, "a whole number from 1", |text| {
        text.parse().ok().filter(|size| *size >= 1)
    })
}

fn slice_constraints(annotations: &Annotations) -> Result<Option<Vec<SliceConstraint>>, JobError> {
    let expected = "a JSON list of 1 to 3 {\"topology\", \"size\"} with different node labels, \
                    and sizes from 1 that each divide the one before";
    parsed(annotations, SLICE_CONSTRAINTS, expected, |text| {
        let layers: Vec<SliceConstraint> = serde_json::from_str(text).ok()?;
        let is_sound = |(depth, layer): (usize, &SliceConstraint)| {
            let mut outer = layers.iter().take(depth);
            layer.size >= 1
                && NameRule::LabelKey.accepts(&layer.topology)
                && outer
                    .all(|outer| outer.topology != layer.topology && outer.size % layer.size == 0)
        };
        ((1..=3).contains(&layers.len()) && layers.iter().enumerate().all(is_sound))
            .then_some(layers)
    })
}

fn validate_slice_constraints(
    annotations: &Annotations,
    path: String,
    count: Option<i32>,
) -> Option<FieldError> {
    let outermost = match slice_constraints(annotations) {
        Ok(layers) => layers?.first()?.size,
        Err(fault) => return Some(FieldError::invalid(path, fault)),
    };
    let mut rivals = [SLICE_TOPOLOGY, SLICE_SIZE, POD_SET_GROUP].into_iter();
    if let Some(rival) = rivals.find(|key| annotations.contains_key(*key)) {
        return Some(FieldError::forbidden(
            path,
            format!("it cannot be set beside {rival}"),
        ));
    }
    let count = count.filter(|count| outermost > *count)?;
    Some(FieldError::invalid(
        path,
        format!("a slice of {outermost} is more than the {count} pods"),
    ))
}

/// The faults in the topology annotations at `path`, of a pod set with `count` pods if that is known.
pub(in crate::kueue) fn validate(
    annotations: &Annotations,
    path: &str,
    count: Option<i32>,
) -> Vec<FieldError> {
    let has = |key| annotations.contains_key(key);
    let at = |key| format!("{path}[{key}]");
    let mut errors = Vec::new();

    let placements = [
        REQUIRED_TOPOLOGY,
        PREFERRED_TOPOLOGY,
        UNCONSTRAINED_TOPOLOGY,
    ];
    if placements.into_iter().filter(|key| has(*key)).count() > 1 {
        errors.push(FieldError::invalid(
            path,
            format!("set at most one of {}", placements.join(", ")),
        ));
    }
    for key in [REQUIRED_TOPOLOGY, PREFERRED_TOPOLOGY, SLICE_TOPOLOGY] {
        let fault = annotations
            .get(key)
            .and_then(|level| NameRule::LabelKey.check(level).err());
        errors.extend(fault.map(|fault| FieldError::invalid(at(key), fault)));
    }
    errors.extend(
        unconstrained(annotations)
            .err()
            .map(|fault| FieldError::invalid(at(UNCONSTRAINED_TOPOLOGY), fault)),
    );
    match (slice_size(annotations), count) {
        (Err(fault), _) => errors.push(FieldError::invalid(at(SLICE_SIZE), fault)),
        (Ok(Some(size)), Some(count)) if size > count => {
            errors.push(FieldError::invalid(
                at(SLICE_SIZE),
                format!("a slice of {size} is more than the {count} pods"),
            ));
        }
        _ => {}
    }
    match (has(SLICE_TOPOLOGY), has(SLICE_SIZE)) {
        (true, false) => errors.push(FieldError::required(
            at(SLICE_SIZE),
            format!("{SLICE_TOPOLOGY} needs it"),
        )),
        (false, true) => errors.push(FieldError::forbidden(
            at(SLICE_SIZE),
            format!("it needs {SLICE_TOPOLOGY}"),
        )),
        _ => {}
    }
    errors.extend(validate_slice_constraints(
        annotations,
        at(SLICE_CONSTRAINTS),
        count,
    ));
    if let Some(group) = annotations.get(POD_SET_GROUP) {
        if !group.starts_with('+') && group.parse::<u64>().is_ok() {
            errors.push(FieldError::invalid(
                at(POD_SET_GROUP),
                "use a name that is not a number",
            ));
        }
        if has(SLICE_TOPOLOGY) || has(SLICE_SIZE) {
            errors.push(FieldError::forbidden(
                at(POD_SET_GROUP),
                "a pod set with slices cannot be in a group",
            ));
        }
        if !has(REQUIRED_TOPOLOGY) && !has(PREFERRED_TOPOLOGY) {
            errors.push(FieldError::forbidden(
                at(POD_SET_GROUP),
                format!("it needs {REQUIRED_TOPOLOGY} or {PREFERRED_TOPOLOGY}"),
            ));
        }
    }
    errors
}

//! The pod sets of a wrapped object, from the table of known kinds.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::Value;
use workload_core::admission::FieldError;
use workload_core::kinds::{ExpectedPods, KnownKind, LayoutError, Refusal, TemplateLayout};
use workload_core::object::Gvk;
use workload_core::path::{PathError, Step};

use super::paths::spell;
use super::{Component, PodSet, keys, pod_template};

/// The kinds that Go's AppWrapper infers too. Its webhook holds their declared pod sets to the
/// template, and takes those of any other kind as they are, which manifests rely on.
const INFERRED_BY_GO: [&str; 8] = [
    "Pod",
    "Deployment",
    "StatefulSet",
    "Job",
    "JobSet",
    "PyTorchJob",
    "RayCluster",
    "RayJob",
];

/// Marks a pod set whose controller adds it to those of the object's templates, and starts it when
/// it sees fit.
const HELPER_PODS: &str = "workload.codeflare.dev.appwrapper/helper-pods";
/// Marks a pod set that is charged for the containers that its controller adds. One that was recorded
/// without it has a Workload without them.
const ADDED_CONTAINERS: &str = "workload.codeflare.dev.appwrapper/added-containers";

/// The table's entry for a kind whose pod sets can be inferred.
pub(crate) fn inferred_kind(gvk: &Gvk) -> Option<&'static KnownKind> {
    KnownKind::find(gvk).filter(|kind| !kind.layouts().is_empty())
}

/// An inferred pod set, and what else the table says of it.
pub(super) struct Inferred {
    pub(super) pod_set: PodSet,
    pub(super) pods: ExpectedPods,
}

impl Inferred {
    /// The count that Go's AppWrapper infers for it; `None` if that leaves it out.
    pub(super) fn count_in_go(&self) -> Option<i32> {
        (!self.pod_set.is_helper()).then_some(self.pods.located.replicas)
    }
}

impl PodSet {
    pub(super) fn is_helper(&self) -> bool {
        self.annotations.contains_key(HELPER_PODS)
    }
}

impl Component {
    /// The pods that the controller of a [known kind](workload_core::kinds) makes for this object.
    /// Other kinds have none, and must declare theirs.
    ///
    /// # Errors
    ///
    /// If a pod template is missing or malformed, or a count is negative, fractional or too large.
    #[doc(alias = "InferPodSets")]
    pub fn infer_pod_sets(&self) -> Result<Vec<PodSet>, FieldError> {
        Ok(self.infer()?.into_iter().map(|it| it.pod_set).collect())
    }

    pub(super) fn infer(&self) -> Result<Vec<Inferred>, FieldError> {
        let Some(kind) = self.known_kind() else {
            return Ok(Vec::new());
        };
        let object = with_group_names(&self.template, kind.layouts());
        let written = kind.locate(&object).map_err(layout_error)?.len();
        let all = kind.pods(&object).map_err(layout_error)?;
        let infer = |(index, pods): (usize, ExpectedPods)| {
            let (path, indexing) = (spell(&pods.located.path), &pods.located.indexing);
            let own = pods.located.path.get(&object).unwrap_or(&pods.template);
            pod_template::check(own, &path)?;
            let mark = |holds: bool| holds.then(|| "true".to_owned());
            let annotations = [
                (keys::POD_INDEX_LABEL, indexing.pod_index_label.clone()),
                (
                    keys::SUB_GROUP_INDEX_LABEL,
                    indexing.sub_group_index_label.clone(),
                ),
                (
                    keys::SUB_GROUP_COUNT,
                    indexing.sub_group_count.map(|n| n.to_string()),
                ),
                (HELPER_PODS, mark(index >= written)),
                (ADDED_CONTAINERS, mark(*own != pods.template)),
            ];
            let annotations = annotations
                .into_iter()
                .filter_map(|(key, value)| Some((key.to_owned(), value?)));
            let pod_set = PodSet {
                annotations: annotations.collect(),
                ..PodSet::new(path, pods.located.count)
            };
            Ok(Inferred { pod_set, pods })
        };
        all.into_iter().enumerate().map(infer).collect()
    }

    /// Whether the declared pod sets are used as they are.
    pub(super) fn is_taken_as_declared(&self) -> bool {
        let kind = self.known_kind().map(|kind| kind.resource().gvk().kind());
        !self.pod_sets.is_empty() && !kind.is_some_and(|kind| INFERRED_BY_GO.contains(&kind))
    }

    /// The pod sets to charge for. Where Go's AppWrapper makes users declare its own counts, the
    /// inferred ones take their place.
    pub(super) fn effective_pod_sets(&self) -> Result<Vec<PodSet>, FieldError> {
        let mut all = self.pod_sets.clone();
        if self.is_taken_as_declared() {
            return Ok(all);
        }
        for mut inferred in self.infer_pod_sets()? {
            let Some(declared) = all.iter_mut().find(|set| set.path == inferred.path) else {
                all.push(inferred);
                continue;
            };
            if declared.count() != inferred.count() {
                declared.replicas = inferred.replicas;
            }
            let marks =
                [HELPER_PODS, ADDED_CONTAINERS].map(|key| inferred.annotations.remove_entry(key));
            declared.annotations.extend(marks.into_iter().flatten());
        }
        Ok(all)
    }

    /// Whether Kueue's own integration finds other pod sets until the status has the effective ones.
    pub(super) fn is_miscounted_by_go(&self) -> Result<bool, FieldError> {
        let counts = |sets: &[PodSet]| sets.iter().map(PodSet::count).collect::<Vec<_>>();
        let kind = self.known_kind().map(|kind| kind.resource().gvk().kind());
        let in_go =
            if self.pod_sets.is_empty() && kind.is_some_and(|it| INFERRED_BY_GO.contains(&it)) {
                self.infer()?
                    .iter()
                    .filter_map(Inferred::count_in_go)
                    .collect()
            } else {
                counts(&self.pod_sets)
            };
        Ok(in_go != counts(&self.effective_pod_sets()?))
    }

    /// The pod template to charge for the pod set at `index`.
    pub(crate) fn charged_template(
        &self,
        pod_set: &PodSet,
        index: usize,
    ) -> Result<Value, FieldError> {
        if pod_set.is_helper() || pod_set.annotations.contains_key(ADDED_CONTAINERS) {
            let mut inferred = self.infer()?.into_iter();
            if let Some(found) = inferred.find(|it| it.pod_set.path == pod_set.path) {
                return Ok(pod_template::without_nulls(&found.pods.template));
            }
        }
        Ok(pod_template::without_nulls(self.resolve(pod_set, index)?.1))
    }

    /// The object with the templates of its helper pods written out. Kueue can charge only for a
    /// template that it finds there, and what admission assigns has to go into one.
    pub(super) fn completed_template(&self) -> Result<Cow<'_, Value>, FieldError> {
        let mut object = Cow::Borrowed(&self.template);
        if self.is_taken_as_declared() {
            return Ok(object);
        }
        for Inferred { pods, .. } in self.infer()? {
            let path = &pods.located.path;
            if path
                .find(&object)
                .map_err(|error| path_error(&error))?
                .is_none()
            {
                *path
                    .entry(object.to_mut())
                    .map_err(|error| path_error(&error))? = pods.template;
            }
        }
        Ok(object)
    }

    /// The settings with which the object would outgrow any quota.
    pub(super) fn refusals(&self) -> impl Iterator<Item = FieldError> + use<> {
        let refusals = self.known_kind().map(|kind| kind.refusals(&self.template));
        // A wrapper keeps its quota for as long as any of its pods is left.
        let refusals = refusals
            .into_iter()
            .flatten()
            .filter(|it| !matches!(it, Refusal::NoShutdown(_)));
        refusals.map(|refusal| FieldError::forbidden(spell(refusal.field()), refusal.to_string()))
    }

    fn known_kind(&self) -> Option<&'static KnownKind> {
        inferred_kind(&Gvk::of_json(&self.template)?)
    }
}

/// The counts of pod sets by path.
pub(super) fn counts<'a>(pod_sets: impl IntoIterator<Item = &'a PodSet>) -> BTreeMap<&'a str, i32> {
    let pod_sets = pod_sets.into_iter();
    pod_sets
        .map(|set| (set.path.as_str(), set.count()))
        .collect()
}

/// A wrapper's pod sets are named by position, so a group may lack the name that the table reads.
fn with_group_names<'a>(object: &'a Value, layouts: &[TemplateLayout]) -> Cow<'a, Value> {
    let mut named = Cow::Borrowed(object);
    for field in layouts
        .iter()
        .filter_map(|layout| layout.name_from.as_ref())
    {
        let (Some(groups), Some(Step::Key(key))) = (field.parent(), field.steps().last()) else {
            continue;
        };
        // What is malformed here is reported when the templates are located.
        for name in groups
            .expand(object)
            .iter()
            .flatten()
            .map(|group| group.key(key))
        {
            if name.get(object).is_err()
                && let Ok(name) = name.entry(named.to_mut())
            {
                *name = "group".into();
            }
        }
    }
    named
}

fn path_error(error: &PathError) -> FieldError {
    match error {
        PathError::Missing { path } => FieldError::invalid(spell(path), "is missing"),
        PathError::WrongType { path, expected } => {
            FieldError::invalid(spell(path), format!("must be {expected}"))
        }
        other => FieldError::invalid("template", other),
    }
}

fn layout_error(error: LayoutError) -> FieldError {
    match error {
        LayoutError::Path(error) => path_error(&error),
        LayoutError::BadCount { ref path, .. }
        | LayoutError::TooManyPods { template: ref path } => {
            FieldError::invalid(spell(path), &error)
        }
        other => FieldError::invalid("template", other),
    }
}

use serde_json::{Map, Value, json};

use super::layout::{LayoutError, LocatedTemplate, TemplateLayout};
use crate::resources::PodRequests;

/// The pods that a controller makes from one template.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ExpectedPods {
    /// Their name and number, and where their template is or would be.
    pub located: LocatedTemplate,
    /// What to charge for each: that template, with the containers that the controller adds.
    ///
    /// Where the object has no template at that path, as for a RayJob's submitter, this is the
    /// controller's default. Write it there to change the pods.
    pub template: Value,
}

impl ExpectedPods {
    /// The pods of `layouts`, with their templates as they are written.
    pub(crate) fn of(layouts: &[TemplateLayout], object: &Value) -> Result<Vec<Self>, LayoutError> {
        let found = TemplateLayout::locate_all(layouts, object)?.into_iter();
        found.map(|located| Self::at(located, object)).collect()
    }

    pub(super) fn at(located: LocatedTemplate, object: &Value) -> Result<Self, LayoutError> {
        let template = located.path.get(object)?.clone();
        Ok(Self { located, template })
    }

    /// Charges for a container that runs beside the others.
    pub(super) fn add_container(&mut self, container: Value) {
        append(&mut self.template, "containers", container);
    }

    /// Charges for an init container that only waits, but not for a resource that the pods do not
    /// request: a ClusterQueue without a quota of it would refuse them.
    pub(super) fn add_waiting_container(&mut self, name: &str, cpu: &str, memory: &str) {
        let Ok(PodRequests(own)) = PodRequests::from_spec(&self.template["spec"]) else {
            return;
        };
        let requests: Map<_, _> = [("cpu", cpu), ("memory", memory)]
            .into_iter()
            .filter(|(resource, _)| own.amount(resource).is_positive())
            .map(|(resource, amount)| (resource.to_owned(), amount.into()))
            .collect();
        self.add_init_container(json!({"name": name, "resources": {"requests": requests}}));
    }

    /// Charges for a container that runs while the others do not. It is listed only if it needs more
    /// than they do, since Kueue's own Workloads lack it.
    pub(super) fn add_init_container(&mut self, container: Value) {
        let mut with = self.template.clone();
        append(&mut with, "initContainers", container);
        let requests = |template: &Value| PodRequests::from_spec(&template["spec"]);
        // A malformed template stays as it is, for whoever adds it up to report.
        if let (Ok(before), Ok(after)) = (requests(&self.template), requests(&with))
            && before != after
        {
            self.template = with;
        }
    }
}

fn append(template: &mut Value, list: &str, container: Value) {
    let Some(Value::Object(spec)) = template.get_mut("spec") else {
        return;
    };
    match spec.entry(list).or_insert(Value::Null) {
        Value::Array(containers) => containers.push(container),
        absent @ Value::Null => *absent = vec![container].into(),
        _ => {}
    }
}

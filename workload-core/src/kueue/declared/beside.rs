//! What a description's pod set says beside its template: requests, a least count, and pods that
//! are done.

use std::borrow::Cow;

use serde_json::{Value, json};

use crate::kinds::{Draft, ExpectedPods, LayoutError, MinCount, Setting, TemplateLayout};
use crate::path::{FieldPath, PathError, Step};

/// One pod set of an object, with the layout that found it.
#[derive(Clone, Copy)]
pub(super) struct Beside<'a> {
    layout: &'a TemplateLayout,
    template: &'a FieldPath,
}

/// What stands for a template that an object leaves out.
pub(super) fn blank_template() -> Value {
    json!({"spec": {"containers": []}})
}

/// The pods of a description's own layouts.
pub(super) fn pods(
    layouts: &[TemplateLayout],
    object: &Value,
) -> Result<Vec<ExpectedPods>, LayoutError> {
    let mut all = Vec::new();
    for layout in layouts {
        let has_requests = layout.resources.is_some() || !layout.requests.is_empty();
        let mut completed = Cow::Borrowed(object);
        // Pods that are sized by other fields run without a template too.
        if let (true, Some(parent), Some(Step::Key(key))) = (
            has_requests,
            layout.template.parent(),
            layout.template.steps().last(),
        ) {
            for template in parent.expand(object)?.iter().map(|found| found.key(key)) {
                if template.find(object)?.is_none() {
                    *template.entry(completed.to_mut())? = blank_template();
                }
            }
        }
        for mut pods in ExpectedPods::of(std::slice::from_ref(layout), &completed)? {
            if has_requests {
                let template = &pods.located.path;
                pods.template = Beside { layout, template }.sized(pods.template, object)?;
            }
            all.push(pods);
        }
    }
    Ok(all)
}

impl<'a> Beside<'a> {
    /// `None` for pods that none of `layouts` has found.
    pub(super) fn of(layouts: &'a [TemplateLayout], pods: &'a ExpectedPods) -> Option<Self> {
        let template = &pods.located.path;
        let finds = |layout: &&TemplateLayout| {
            layout.template.bind(&layout.template, template) == *template
        };
        let layout = layouts.iter().find(finds)?;
        Some(Self { layout, template })
    }

    fn bound(self, path: &FieldPath) -> FieldPath {
        path.bind(&self.layout.template, self.template)
    }

    fn sized(self, template: Value, object: &Value) -> Result<Value, LayoutError> {
        let mut draft = Draft::or_first(template, self.template, "main")?;
        if let Some(resources) = &self.layout.resources {
            draft.request_all(&self.bound(resources), object)?;
        }
        for (resource, path) in &self.layout.requests {
            let Some(amount) = Setting::at(self.bound(path), object)? else {
                continue;
            };
            if resource == "memory" && amount.value.as_str().is_some_and(|it| it.ends_with('m')) {
                return Err(
                    amount.refusal("a quantity such as 512Mi; to Kubernetes, m is a thousandth")
                );
            }
            draft.request(resource, amount.quantity()?);
        }
        Ok(draft.into_template())
    }

    /// The fewest pods that `object` accepts, if it says.
    pub(super) fn min_count(self, object: &Value) -> Result<Option<i32>, LayoutError> {
        let path = match &self.layout.min_count {
            None => return Ok(None),
            Some(MinCount::Field(path)) => self.bound(path),
            Some(MinCount::Annotation { annotation }) => FieldPath::default()
                .key("metadata")
                .key("annotations")
                .key(annotation),
        };
        Setting::at(path, object)?.map(|it| it.count()).transpose()
    }

    /// Loading has checked that a layout with a least count has one factor.
    pub(super) fn resize(self, object: &mut Value, count: i32) -> Result<(), PathError> {
        if let [factor] = self.layout.count.as_slice() {
            *self.bound(&factor.path).entry(object)? = count.into();
        }
        Ok(())
    }

    pub(super) fn reclaimable(self, object: &Value) -> Option<i32> {
        let path = self.bound(self.layout.reclaimable.as_ref()?);
        Setting::at(path, object).ok()??.count().ok()
    }
}

//! Jobs of any kind, from a description of where their fields are.

mod description;
mod expected;
mod predicate;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use serde::{Serialize, Serializer};
use serde_json::Value;

use self::description::Fields;
pub use self::description::{DescriptionError, JobDescription};
use super::{Completion, GenericJob, JobError, JobKind, PodSet, PodSetInfo};
use crate::admission::FieldError;
use crate::kinds::{LocatedTemplate, PodIndexing, TemplateLayout};
use crate::path::{FieldPath, PathError};

/// An object read through a [`JobDescription`]. It serializes as the object.
#[derive(Clone, Debug)]
pub struct DeclaredJob {
    fields: Arc<Fields>,
    object: Value,
}

impl JobKind<DeclaredJob> {
    /// The kind that `description` describes. An operator refuses to start if the served schema
    /// lacks one of the description's paths, or has it with another type.
    pub fn declared(description: JobDescription) -> Self {
        let JobDescription {
            resource,
            fields,
            expected,
        } = description;
        Self::with_decoder(resource, move |object| {
            if fields
                .suspend
                .find(object)?
                .is_some_and(|suspend| !suspend.is_boolean())
            {
                return Err(PathError::WrongType {
                    path: fields.suspend.clone(),
                    expected: "true or false",
                }
                .into());
            }
            Ok(DeclaredJob {
                fields: fields.clone(),
                object: object.clone(),
            })
        })
        .expecting(expected)
    }
}

impl DeclaredJob {
    /// The object with the default templates of its helper pods written in, and all its templates.
    fn templates(&self) -> Result<(Value, Vec<LocatedTemplate>), JobError> {
        let mut object = self.object.clone();
        let mut found = TemplateLayout::locate_all(&self.fields.pod_sets, &object)?;
        for helper in self
            .fields
            .helper_pods
            .iter()
            .filter(|helper| helper.when.holds(&self.object))
        {
            let template = helper.template.entry(&mut object)?;
            if template.is_null() {
                *template = helper.default.clone();
                let container = template
                    .pointer_mut("/spec/containers/0")
                    .and_then(Value::as_object_mut);
                if let (Some(container), Some(image)) =
                    (container, self.text(helper.image_from.as_ref()))
                {
                    container.insert("image".to_owned(), image.into());
                }
            }
            let (path, name) = (helper.template.clone(), helper.name.clone());
            found.push(LocatedTemplate {
                path,
                name,
                replicas: 1,
                count: 1,
                indexing: PodIndexing::default(),
            });
        }
        Ok((object, found))
    }

    /// Applies `change` to each template with its info, or on an error to none.
    fn change_templates(
        &mut self,
        infos: &[PodSetInfo],
        change: impl Fn(&PodSetInfo, &mut Value) -> Result<(), JobError>,
    ) -> Result<bool, JobError> {
        let (mut object, templates) = self.templates()?;
        if templates.len() != infos.len() {
            return Err(JobError::InfoCount {
                expected: templates.len(),
                found: infos.len(),
            });
        }
        for (template, info) in templates.iter().zip(infos) {
            change(info, template.path.get_mut(&mut object)?)?;
        }
        Ok(std::mem::replace(&mut self.object, object) != self.object)
    }

    fn set_suspend(&mut self, suspend: bool) {
        // Decoding has checked that the path leads through mappings.
        if let Ok(field) = self.fields.suspend.entry(&mut self.object) {
            *field = suspend.into();
        }
    }

    fn text(&self, path: Option<&FieldPath>) -> Option<&str> {
        path?
            .get(&self.object)
            .ok()?
            .as_str()
            .filter(|text| !text.is_empty())
    }
}

impl GenericJob for DeclaredJob {
    fn is_suspended(&self) -> bool {
        self.fields
            .suspend
            .get(&self.object)
            .is_ok_and(|suspend| *suspend == true)
    }

    fn suspend(&mut self) {
        self.set_suspend(true);
    }

    fn pod_sets(&self) -> Result<Vec<PodSet>, JobError> {
        let (object, templates) = self.templates()?;
        templates
            .iter()
            .map(|template| PodSet::located(template, &object))
            .collect()
    }

    fn run(&mut self, infos: &[PodSetInfo]) -> Result<(), JobError> {
        self.change_templates(infos, PodSetInfo::merge_into)?;
        self.set_suspend(false);
        Ok(())
    }

    fn restore(&mut self, infos: &[PodSetInfo]) -> Result<bool, JobError> {
        self.change_templates(infos, |info, template| info.restore(template).map(|_| ()))
    }

    fn finished(&self) -> Option<Completion> {
        let message = |predicate: &Option<predicate::Predicate>| {
            let met = predicate
                .as_ref()
                .filter(|predicate| predicate.holds(&self.object))?;
            Some(
                self.text(self.fields.message.as_ref())
                    .or_else(|| met.message(&self.object))
                    .unwrap_or_default()
                    .to_owned(),
            )
        };
        message(&self.fields.succeeded)
            .map(Completion::Succeeded)
            .or_else(|| message(&self.fields.failed).map(Completion::Failed))
    }

    fn is_active(&self) -> bool {
        self.fields.active.holds(&self.object)
    }

    fn pods_ready(&self) -> bool {
        self.fields
            .ready
            .as_ref()
            .unwrap_or(&self.fields.active)
            .holds(&self.object)
    }

    fn skip(&self) -> bool {
        self.fields
            .skip
            .as_ref()
            .is_some_and(|skip| skip.holds(&self.object))
    }

    fn priority_class(&self) -> Option<String> {
        self.text(self.fields.priority_class.as_ref())
            .map(str::to_owned)
    }

    fn validate(&self, old: Option<&Self>) -> Vec<FieldError> {
        let broken = self.fields.refuse.iter().filter(|rule| {
            !self.skip()
                && rule.when.holds(&self.object)
                && !old.is_some_and(|old| rule.when.holds(&old.object))
        });
        broken
            .map(|rule| FieldError::forbidden("spec", &rule.message))
            .collect()
    }
}

impl Serialize for DeclaredJob {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.object.serialize(serializer)
    }
}

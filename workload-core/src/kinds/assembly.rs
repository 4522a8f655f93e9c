//! Kinds whose controller puts its pods together from several fields.

use serde_json::{Map, Value, json};

use super::layout::{LayoutError, LocatedTemplate};
use super::pods::ExpectedPods;
use super::switch::Switch;
use crate::path::{FieldPath, PathError};
use crate::resources::Quantity;

/// What queueing needs to know of such a kind, in place of layouts.
#[derive(Debug)]
pub(crate) struct Assembly {
    pub(crate) switch: Switch,
    /// Fails for an object that the switch must not touch.
    pub(crate) check: fn(&Value) -> Result<(), LayoutError>,
    /// The pods as the controller would make them. Their paths lead to the templates that it starts
    /// from, which may be absent.
    pub(crate) pods: fn(&Value) -> Result<Vec<ExpectedPods>, LayoutError>,
    /// Such a template, or a blank one that the controller accepts.
    pub(crate) read: fn(&Value, &LocatedTemplate) -> Value,
    pub(crate) write: fn(&mut Value, &LocatedTemplate, Value) -> Result<(), PathError>,
}

pub(super) fn write_in_place(
    object: &mut Value,
    located: &LocatedTemplate,
    template: Value,
) -> Result<(), PathError> {
    *located.path.entry(object)? = template;
    Ok(())
}

/// A value that a controller reads, and where it was found.
#[derive(Clone)]
pub(crate) struct Setting<'a> {
    pub(crate) path: FieldPath,
    pub(crate) value: &'a Value,
}

impl<'a> Setting<'a> {
    pub(crate) fn at(path: FieldPath, object: &'a Value) -> Result<Option<Self>, PathError> {
        Ok(path.find(object)?.map(|value| Self { path, value }))
    }

    /// Configuration holds numbers and booleans as text too.
    pub(super) fn text(&self) -> String {
        match self.value {
            Value::String(text) => text.trim().to_owned(),
            other => other.to_string(),
        }
    }

    pub(super) fn is_true(&self) -> bool {
        self.text().eq_ignore_ascii_case("true")
    }

    pub(crate) fn refusal(&self, expected: &'static str) -> LayoutError {
        LayoutError::BadValue {
            path: self.path.clone(),
            found: self.value.clone(),
            expected,
        }
    }

    pub(crate) fn count(&self) -> Result<i32, LayoutError> {
        let count = self.text().parse().ok().filter(|count| *count >= 0);
        count.ok_or_else(|| self.refusal("a whole number from 0 to 2147483647"))
    }

    pub(crate) fn quantity(&self) -> Result<Quantity, LayoutError> {
        let amount = Quantity::from_json(self.value).ok();
        (amount.filter(|amount| !amount.is_negative()))
            .ok_or_else(|| self.refusal("a quantity such as 2, 500m or 4Gi"))
    }

    /// Bytes from a size as JVM programs write it, where `m` is 1024² and a bare number is in `unit`.
    pub(super) fn size(&self, unit: i64) -> Result<i64, LayoutError> {
        let text = self.text().to_lowercase();
        let suffix = text.trim_start_matches(|c: char| c.is_ascii_digit());
        let unit = match suffix.trim_start() {
            "" => Some(unit),
            "b" => Some(1),
            suffix => (["k", "m", "g", "t", "p"].iter().zip(1..))
                .find(|(prefix, _)| {
                    matches!(suffix.strip_prefix(**prefix), Some("" | "b" | "i" | "ib"))
                })
                .map(|(_, power)| 1024_i64.pow(power)),
        };
        let number = text
            .strip_suffix(suffix)
            .and_then(|it| it.parse::<i64>().ok());
        (number
            .zip(unit)
            .and_then(|(number, unit)| number.checked_mul(unit)))
        .ok_or_else(|| self.refusal("a size such as 512m or 4g"))
    }
}

/// A pod template that a controller is completing.
pub(crate) struct Draft {
    template: Value,
    /// The position of the container that gets the resources.
    main: usize,
}

impl Draft {
    /// Starts from the template that was found at `path`. Its main container is the one called
    /// `name`, or else a new one.
    pub(super) fn new(template: Value, path: &FieldPath, name: &str) -> Result<Self, PathError> {
        Self::with_main(template, path, name, |containers| {
            containers.iter().position(|it| it["name"] == name)
        })
    }

    /// As [`new`](Self::new), where the first container stands in if none is called `name`.
    pub(crate) fn or_first(
        template: Value,
        path: &FieldPath,
        name: &str,
    ) -> Result<Self, PathError> {
        Self::with_main(template, path, name, |containers| {
            let named = containers.iter().position(|it| it["name"] == name);
            named.or((!containers.is_empty()).then_some(0))
        })
    }

    fn with_main(
        mut template: Value,
        path: &FieldPath,
        name: &str,
        find: impl Fn(&[Value]) -> Option<usize>,
    ) -> Result<Self, PathError> {
        let list = FieldPath::default().key("spec").key("containers");
        let malformed = || PathError::WrongType {
            path: path.clone(),
            expected: "a pod template",
        };
        let containers = list.entry(&mut template).map_err(|_| malformed())?;
        if containers.is_null() {
            *containers = json!([]);
        }
        let containers = containers.as_array_mut().ok_or_else(malformed)?;
        let main = find(containers).unwrap_or_else(|| {
            containers.push(json!({"name": name}));
            containers.len() - 1
        });
        Ok(Self { template, main })
    }

    /// Has the main container request `amount`, whatever the template says of that resource.
    pub(crate) fn request(&mut self, resource: &str, amount: Quantity) {
        let patch =
            json!({"resources": {"requests": {resource: amount}, "limits": {resource: null}}});
        let pointer = format!("/spec/containers/{}", self.main);
        if let Some(main) = self.template.pointer_mut(&pointer) {
            json_patch::merge(main, &patch);
        }
    }

    /// Does so for each resource in a container's `resources`, where a request beats a limit.
    pub(crate) fn request_all(
        &mut self,
        resources: &FieldPath,
        object: &Value,
    ) -> Result<(), LayoutError> {
        for (resource, amount) in amounts(resources, object)? {
            self.request(&resource, amount.quantity()?);
        }
        Ok(())
    }

    /// Sets a field of the `metadata` or `spec`, merging mappings. Null changes nothing.
    pub(super) fn set(&mut self, part: &str, field: &str, value: &Value) {
        if !value.is_null() {
            json_patch::merge(&mut self.template, &json!({part: {field: value}}));
        }
    }

    /// A list of the `spec`.
    pub(super) fn list(&self, field: &str) -> &[Value] {
        (self.template["spec"][field].as_array()).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn into_template(self) -> Value {
        self.template
    }

    pub(super) fn into_pods(self, name: &str, path: FieldPath, count: i32) -> ExpectedPods {
        let located = LocatedTemplate {
            replicas: count,
            count,
            ..LocatedTemplate::single(name, path)
        };
        ExpectedPods {
            located,
            template: self.template,
        }
    }
}

/// The limits and then the requests in a container's `resources`.
pub(super) fn amounts<'a>(
    resources: &FieldPath,
    object: &'a Value,
) -> Result<Vec<(String, Setting<'a>)>, PathError> {
    let mut found = Vec::new();
    for side in ["limits", "requests"].map(|side| resources.key(side)) {
        let entries = side.find(object)?.map(|list| {
            list.as_object().ok_or_else(|| PathError::WrongType {
                path: side.clone(),
                expected: "a mapping",
            })
        });
        for resource in entries.transpose()?.into_iter().flat_map(Map::keys) {
            let amount = Setting::at(side.key(resource), object)?;
            found.extend(amount.map(|amount| (resource.clone(), amount)));
        }
    }
    Ok(found)
}

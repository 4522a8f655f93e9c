//! The fields that a description says its kind has.

use serde_json::Value;

use super::fields::Fields;
use super::predicate::Predicate;
use crate::kinds::{MinCount, Switch, TemplateLayout};
use crate::path::{ExpectedField, FieldPath, FieldType};

/// The fields of a spec that say which pods a layout has.
pub(super) fn sizing_fields(
    layout: &TemplateLayout,
) -> impl Iterator<Item = (&FieldPath, FieldType)> {
    let factors = layout.count.iter();
    let counts = factors.flat_map(|factor| [&factor.path].into_iter().chain(&factor.at_most));
    let least = match &layout.min_count {
        Some(MinCount::Field(path)) => Some(path),
        _ => None,
    };
    let counts = counts
        .chain(&layout.hosts)
        .chain(&layout.sub_group_count)
        .chain(least);
    let amounts = layout.resources.iter().chain(layout.requests.values());
    [(&layout.template, FieldType::PodTemplate)]
        .into_iter()
        .chain(counts.map(|path| (path, FieldType::Integer)))
        .chain(amounts.map(|path| (path, FieldType::Any)))
}

impl Fields {
    /// Every path that the description's author wrote, with the type that it needs. The table's
    /// layouts are left out, since an older version of a known kind may lack optional fields.
    pub(super) fn expected(&self) -> Vec<ExpectedField> {
        let mut found = Vec::new();
        let mut expect = |path: &FieldPath, type_| {
            let field = ExpectedField::new(path.clone(), type_);
            if !found.contains(&field) {
                found.push(field);
            }
        };
        match &self.suspend {
            Switch::Flag(field) => expect(field, FieldType::Boolean),
            Switch::Value {
                field, suspended, ..
            } => match suspended {
                Value::Bool(_) => expect(field, FieldType::Boolean),
                Value::Number(_) => expect(field, FieldType::Integer),
                _ => expect(field, FieldType::String),
            },
            Switch::Annotation { .. } => {}
        }
        for layout in &self.pod_sets {
            let done = layout
                .reclaimable
                .iter()
                .map(|path| (path, FieldType::Integer));
            for (path, type_) in sizing_fields(layout).chain(done) {
                expect(path, type_);
            }
            // An elastic job's pods are found by an annotation, which a schema may prune.
            if self.elastic == Some(true) {
                let metadata = layout.template.clone().key("metadata");
                expect(&metadata.key("annotations"), FieldType::Any);
            }
        }
        for helper in &self.helper_pods {
            expect(&helper.template, FieldType::PodTemplate);
        }
        let names = self.pod_sets.iter().map(|layout| &layout.name_from);
        let images = self.helper_pods.iter().map(|helper| &helper.image_from);
        let strings = names
            .chain(images)
            .chain([&self.message, &self.priority_class]);
        for path in strings.flatten() {
            expect(path, FieldType::String);
        }

        let optional = [
            &self.active,
            &self.ready,
            &self.succeeded,
            &self.failed,
            &self.skip,
        ];
        let tests = (optional.into_iter().flatten())
            .chain(self.helper_pods.iter().map(|helper| &helper.when))
            .chain(self.refuse.iter().map(|rule| &rule.when));
        for test in tests {
            test.each_field(&mut expect);
        }
        found
    }
}

impl Predicate {
    fn each_field(&self, visit: &mut impl FnMut(&FieldPath, FieldType)) {
        match self {
            Self::Condition(_) => {
                let conditions = FieldPath::default().key("status").key("conditions");
                visit(&conditions, FieldType::List);
            }
            Self::IsSet(path) | Self::In(path, _) | Self::NotIn(path, _) => {
                visit(path, FieldType::Any);
            }
            Self::SumReaches(terms, goal) => {
                for path in terms.iter().chain([goal]) {
                    visit(path, FieldType::Integer);
                }
            }
            Self::All(parts) | Self::Any(parts) => {
                for part in parts {
                    part.each_field(visit);
                }
            }
        }
    }
}

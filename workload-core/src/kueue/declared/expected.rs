//! The fields that a description says its kind has.

use super::description::Fields;
use super::predicate::Predicate;
use crate::path::{ExpectedField, FieldPath, FieldType};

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
        expect(&self.suspend, FieldType::Boolean);
        for layout in &self.pod_sets {
            expect(&layout.template, FieldType::PodTemplate);
            let factors = layout.count.iter();
            let counts =
                factors.flat_map(|factor| [&factor.path].into_iter().chain(&factor.at_most));
            for path in counts.chain(&layout.hosts).chain(&layout.sub_group_count) {
                expect(path, FieldType::Integer);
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

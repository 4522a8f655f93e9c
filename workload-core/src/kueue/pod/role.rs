//! The role hash. Kueue hashes Go's JSON, so each struct here has Go's field order and omits what
//! Go omits.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::kueue::JobError;
use crate::resources::Quantity;

/// The role that Kueue gives a pod with this `spec`: a `PodSpec`, its JSON, or any type of that shape.
///
/// It covers what decides where a pod fits, and not images, volumes or commands. The webhook sees a
/// pod after the API server's defaults, so a manifest and the pod made from it hash differently.
///
/// ```
/// use serde_json::json;
/// use workload_core::kueue::pod::role_hash;
///
/// let spec = json!({"containers": [{"name": "a", "resources": {"requests": {"cpu": "1000m"}}}]});
/// assert_eq!(role_hash(&spec)?, "dc85db45");
/// # Ok::<(), workload_core::kueue::JobError>(())
/// ```
///
/// # Errors
///
/// If one of the hashed fields is malformed.
#[doc(alias = "GenerateRoleHash")]
pub fn role_hash(spec: &impl Serialize) -> Result<String, JobError> {
    let json = serde_json::to_value(spec).map_err(JobError::template)?;
    let shape: Shape = serde_path_to_error::deserialize(json).map_err(JobError::template)?;
    shape.hash().map_err(JobError::template)
}

/// The role of the spec with this JSON text.
pub(in crate::kueue) fn hash_of_text(spec: &str) -> serde_json::Result<String> {
    serde_json::from_str::<Shape>(spec)?.hash()
}

/// The role that it had before pod-level resources counted; `None` if it has none.
pub(super) fn hash_without_pod_resources(spec: &str) -> Option<String> {
    let mut shape: Shape = serde_json::from_str(spec).ok()?;
    shape.resources.take()?;
    shape.hash().ok()
}

impl Shape {
    fn hash(mut self) -> serde_json::Result<String> {
        self.containers.take_if(|list| list.is_empty());
        self.init_containers.take_if(|list| list.is_empty());
        let json = serde_json::to_string(&self)?;

        let mut digest = Sha256::new_with_prefix(r#"{"spec":"#);
        let mut copied = 0;
        // Go escapes these for the sake of HTML. JSON can have them only within strings.
        for (at, found) in json.char_indices() {
            if matches!(found, '<' | '>' | '&' | '\u{2028}' | '\u{2029}') {
                digest.update(json.get(copied..at).unwrap_or_default());
                digest.update(format!("\\u{:04x}", u32::from(found)));
                copied = at + found.len_utf8();
            }
        }
        digest.update(json.get(copied..).unwrap_or_default());
        digest.update("}");
        Ok(format!("{:.8}", hex::encode(digest.finalize())))
    }
}

/// A Go value that is not a pointer: absent and `null` both read as its zero value.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(bound(deserialize = "T: Deserialize<'de> + Default"))]
struct Plain<T>(#[serde(deserialize_with = "crate::object::null_as_default")] T);

type Text = Plain<String>;
type Number = Plain<i32>;
type List<T> = Plain<Vec<T>>;
type Labels = BTreeMap<String, Text>;
type Amounts = BTreeMap<String, Plain<Quantity>>;

/// A pod's own `resources`, of which only the requests are written, without their key.
#[derive(PartialEq, Serialize, Deserialize)]
#[serde(from = "Resources")]
struct PodLevel(Option<Amounts>);

impl From<Resources> for PodLevel {
    fn from(resources: Resources) -> Self {
        Self(resources.requests)
    }
}

fn is_zero<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Declares structs whose fields are written `always`, or only if `set`: not nil, empty or zero.
macro_rules! go_structs {
    ($($name:ident { $($when:ident $field:ident $(as $json:literal)?: $type:ty,)* })*) => {
        $(go_structs!(@fields $name [] $($when $field $(as $json)?: $type,)*);)*
    };
    (@fields $name:ident [$($done:tt)*] always $field:ident: $type:ty, $($rest:tt)*) => {
        go_structs!(@fields $name [$($done)* $field: $type,] $($rest)*);
    };
    (@fields $name:ident [$($done:tt)*] set $field:ident $(as $json:literal)?: $type:ty, $($rest:tt)*) => {
        go_structs!(
            @fields $name
            [$($done)* #[serde(skip_serializing_if = "is_zero" $(, rename = $json)?)] $field: $type,]
            $($rest)*
        );
    };
    (@fields $name:ident [$($done:tt)*]) => {
        #[allow(clippy::struct_field_names, reason = "they are the names in JSON")]
        #[derive(Default, PartialEq, Serialize, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct $name { $($done)* }
    };
}

go_structs! {
    Shape {
        always affinity: Option<Affinity>,
        always containers: Option<Vec<Container>>,
        always init_containers: Option<Vec<Container>>,
        always node_selector: Option<Labels>,
        always overhead: Option<Amounts>,
        always priority: Option<i32>,
        always resource_claims: Option<Vec<ResourceClaim>>,
        set resources: Option<PodLevel>,
        always runtime_class_name: Option<String>,
        always tolerations: Option<Vec<Toleration>>,
        always topology_spread_constraints: Option<Vec<SpreadConstraint>>,
    }
    Container {
        always ports: Option<Vec<Port>>,
        always resources: Plain<Resources>,
    }
    Resources {
        always requests: Option<Amounts>,
    }
    Port {
        set name: Text,
        set host_port: Number,
        always container_port: Number,
        set protocol: Text,
        set host_ip as "hostIP": Text,
    }
    Affinity {
        set node_affinity: Option<NodeAffinity>,
        set pod_affinity: Option<PodAffinity>,
        set pod_anti_affinity: Option<PodAffinity>,
    }
    NodeAffinity {
        set required as "requiredDuringSchedulingIgnoredDuringExecution": Option<NodeSelector>,
        set preferred as "preferredDuringSchedulingIgnoredDuringExecution": List<PreferredNodes>,
    }
    NodeSelector {
        always node_selector_terms: Option<Vec<NodeTerm>>,
    }
    PreferredNodes {
        always weight: Number,
        always preference: Plain<NodeTerm>,
    }
    NodeTerm {
        set match_expressions: List<Requirement>,
        set match_fields: List<Requirement>,
    }
    Requirement {
        always key: Text,
        always operator: Text,
        set values: List<Text>,
    }
    PodAffinity {
        set required as "requiredDuringSchedulingIgnoredDuringExecution": List<PodTerm>,
        set preferred as "preferredDuringSchedulingIgnoredDuringExecution": List<PreferredPods>,
    }
    PreferredPods {
        always weight: Number,
        always pod_affinity_term: Plain<PodTerm>,
    }
    PodTerm {
        set label_selector: Option<LabelSelector>,
        set namespaces: List<Text>,
        always topology_key: Text,
        set namespace_selector: Option<LabelSelector>,
        set match_label_keys: List<Text>,
        set mismatch_label_keys: List<Text>,
    }
    LabelSelector {
        set match_labels: Plain<Labels>,
        set match_expressions: List<Requirement>,
    }
    Toleration {
        set key: Text,
        set operator: Text,
        set value: Text,
        set effect: Text,
        set toleration_seconds: Option<i64>,
    }
    SpreadConstraint {
        always max_skew: Number,
        always topology_key: Text,
        always when_unsatisfiable: Text,
        set label_selector: Option<LabelSelector>,
        set min_domains: Option<i32>,
        set node_affinity_policy: Option<String>,
        set node_taints_policy: Option<String>,
        set match_label_keys: List<Text>,
    }
    ResourceClaim {
        always name: Text,
        set resource_claim_name: Option<String>,
        set resource_claim_template_name: Option<String>,
    }
}

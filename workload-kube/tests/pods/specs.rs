//! Seeded pod specs that an API server accepts, varied in all that the role hash reads.

use serde_json::{Value, json};

const NAMES: [&str; 6] = ["a", "Z", "zone", "example.com/pool", "b_1", "a.b-c"];
const VALUES: [&str; 5] = ["", "1", "x", "Y", "a.b_c-d"];
/// For the few fields that take any text.
const ODD: [&str; 9] = [
    "<a&b>",
    "\"q\\",
    "a/b",
    "\n\r\t",
    "\u{8}\u{c}",
    "\u{1}\u{1f}\u{7f}",
    "\u{2028}\u{2029}",
    "é\u{85}\u{9f}",
    "雪🦀",
];
const CPUS: [&str; 10] = [
    "0", "1", "0.5", "1000m", "1500m", "1.500", "1E3", "2000", "+1", "100u",
];
const BYTES: [&str; 10] = [
    "1Gi",
    "1.5Gi",
    "1024Mi",
    "1073741824",
    "129e6",
    "01Gi",
    "+1Gi",
    "0.5Ki",
    "1500k",
    "8Ei",
];

pub(crate) const PRIORITY_CLASS: &str = "pods-first";
pub(crate) const RUNTIME_CLASS: &str = "sandboxed";

pub(crate) struct Specs {
    random: fastrand::Rng,
    /// Tells containers, ports and claims apart.
    serial: u32,
}

impl Specs {
    pub(crate) fn new(seed: u64) -> Self {
        let random = fastrand::Rng::with_seed(seed);
        Self {
            random,
            serial: 1024,
        }
    }

    pub(crate) fn spec(&mut self) -> Value {
        json!({
            "containers": self.list(1, Self::container),
            "initContainers": self.maybe(|s| s.list(0, Self::container)),
            "nodeSelector": self.maybe(Self::labels),
            "affinity": self.maybe(|s| json!({
                "nodeAffinity": s.maybe(Self::node_affinity),
                "podAffinity": s.maybe(Self::pod_affinity),
                "podAntiAffinity": s.maybe(Self::pod_affinity),
            })),
            "tolerations": self.maybe(|s| s.list(0, Self::toleration)),
            "topologySpreadConstraints": self.maybe(|s| s.list(0, Self::spread)),
            "resourceClaims": self.maybe(|s| s.list(0, Self::claim)),
            "priorityClassName": self.maybe(|_| PRIORITY_CLASS.into()),
            "runtimeClassName": self.maybe(|_| RUNTIME_CLASS.into()),
        })
    }

    fn maybe(&mut self, make: impl FnOnce(&mut Self) -> Value) -> Value {
        if self.random.bool() {
            make(self)
        } else {
            Value::Null
        }
    }

    fn list(&mut self, least: u32, mut make: impl FnMut(&mut Self) -> Value) -> Value {
        (0..self.random.u32(least..=2))
            .map(|_| make(self))
            .collect()
    }

    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        self.random.choice(choices).unwrap()
    }

    fn perhaps(&mut self, choices: &[&'static str]) -> Value {
        self.maybe(|s| s.pick(choices).into())
    }

    fn serial(&mut self) -> u32 {
        self.serial += 1;
        self.serial
    }

    fn labels(&mut self) -> Value {
        let count = self.random.u32(0..4);
        (0..count)
            .map(|_| (self.pick(&NAMES), self.pick(&VALUES)))
            .collect()
    }

    fn container(&mut self) -> Value {
        let mut amounts = json!({
            "cpu": self.perhaps(&CPUS),
            "memory": self.perhaps(&BYTES),
            "ephemeral-storage": self.perhaps(&BYTES),
        });
        amounts
            .as_object_mut()
            .unwrap()
            .retain(|_, amount| !amount.is_null());
        let side = self.pick(&["requests", "limits"]);
        if side == "limits" && self.random.bool() {
            amounts["example.com/gpu"] = self.random.u32(0..3).into();
        }
        json!({
            "name": format!("c{}", self.serial()),
            "image": "app",
            "resources": {side: amounts},
            "ports": self.maybe(|s| s.list(0, Self::port)),
            "env": self.list(0, |s| json!({"name": s.pick(&["A", "B"]), "value": s.pick(&ODD)})),
        })
    }

    fn port(&mut self) -> Value {
        let number = self.serial();
        json!({
            "containerPort": number,
            "name": self.maybe(|_| format!("p{number}").into()),
            "hostPort": self.maybe(|_| number.into()),
            "protocol": self.perhaps(&["TCP", "UDP", "SCTP"]),
            "hostIP": self.perhaps(&["127.0.0.1", "::1"]),
        })
    }

    fn requirement(&mut self, values: &[&'static str]) -> Value {
        let operator = self.pick(&["In", "NotIn", "Exists", "DoesNotExist"]);
        let values = operator
            .ends_with("In")
            .then(|| self.list(1, |s| s.pick(values).into()));
        json!({"key": self.pick(&NAMES), "operator": operator, "values": values})
    }

    fn node_term(&mut self, values: &[&'static str]) -> Value {
        let by_name = json!([{"key": "metadata.name", "operator": "In", "values": ["node-1"]}]);
        json!({
            "matchExpressions": self.list(0, |s| s.requirement(values)),
            "matchFields": self.maybe(|_| by_name),
        })
    }

    fn node_affinity(&mut self) -> Value {
        json!({
            "requiredDuringSchedulingIgnoredDuringExecution":
                self.maybe(|s| json!({"nodeSelectorTerms": s.list(1, |s| s.node_term(&VALUES))})),
            "preferredDuringSchedulingIgnoredDuringExecution":
                self.list(0, |s| json!({"weight": s.random.u8(1..=100), "preference": s.node_term(&ODD)})),
        })
    }

    fn selector(&mut self) -> Value {
        json!({
            "matchLabels": self.maybe(Self::labels),
            "matchExpressions": self.list(0, |s| s.requirement(&VALUES)),
        })
    }

    /// Such keys need a selector, and must not be in it.
    fn label_keys(&mut self, selector: &Value, key: &str) -> Value {
        self.maybe(|_| json!((!selector.is_null()).then_some([key])))
    }

    fn pod_term(&mut self) -> Value {
        let selector = self.maybe(Self::selector);
        json!({
            "topologyKey": self.pick(&NAMES),
            "namespaces": self.list(0, |s| s.pick(&["one", "two"]).into()),
            "namespaceSelector": self.maybe(Self::selector),
            "matchLabelKeys": self.label_keys(&selector, "team"),
            "mismatchLabelKeys": self.label_keys(&selector, "tenant"),
            "labelSelector": selector,
        })
    }

    fn pod_affinity(&mut self) -> Value {
        json!({
            "requiredDuringSchedulingIgnoredDuringExecution": self.list(0, Self::pod_term),
            "preferredDuringSchedulingIgnoredDuringExecution":
                self.list(0, |s| json!({"weight": s.random.u8(1..=100), "podAffinityTerm": s.pod_term()})),
        })
    }

    fn toleration(&mut self) -> Value {
        let (key, value) = (self.pick(&NAMES), self.pick(&VALUES));
        match self.random.u8(0..4) {
            0 => {
                json!({"operator": "Exists", "effect": self.perhaps(&["NoSchedule", "NoExecute"])})
            }
            1 => json!({"key": key, "value": value, "operator": self.perhaps(&["Equal", ""])}),
            2 => json!({"key": key, "operator": "Exists", "effect": "PreferNoSchedule"}),
            _ => {
                json!({"key": key, "value": value, "effect": "NoExecute", "tolerationSeconds": self.random.i64(-1..2)})
            }
        }
    }

    fn spread(&mut self) -> Value {
        let when = self.pick(&["DoNotSchedule", "ScheduleAnyway"]);
        let selector = self.maybe(Self::selector);
        json!({
            "maxSkew": self.random.u8(1..4),
            "topologyKey": format!("{}{}", self.pick(&ODD), self.serial()),
            "whenUnsatisfiable": when,
            "minDomains": self.maybe(|_| json!((when == "DoNotSchedule").then_some(2))),
            "nodeAffinityPolicy": self.perhaps(&["Honor", "Ignore"]),
            "nodeTaintsPolicy": self.perhaps(&["Honor", "Ignore"]),
            "matchLabelKeys": self.label_keys(&selector, "team"),
            "labelSelector": selector,
        })
    }

    fn claim(&mut self) -> Value {
        let source = self.pick(&["resourceClaimName", "resourceClaimTemplateName"]);
        json!({"name": format!("claim-{}", self.serial()), source: "gpu"})
    }
}

//! The Spark operator's `SparkApplication`, whose pods Spark sizes from fields and configuration.

use serde_json::{Map, Value, json};

use crate::kinds::assembly::{Assembly, Draft, Setting, write_in_place};
use crate::kinds::entry::{KnownKind, Outcome, Refusal};
use crate::kinds::fields::{items, last_write, path, text};
use crate::kinds::layout::LayoutError;
use crate::kinds::pods::ExpectedPods;
use crate::kinds::switch::Switch;
use crate::path::PathError;
use crate::resources::Quantity;

const MEBIBYTE: i64 = 1 << 20;
const DEFAULT_HEAP_MEBIBYTES: i64 = 1024;
const LEAST_OVERHEAD_MEBIBYTES: i64 = 384;
/// Spark's own default. The operator's webhook, if it is on, writes 1 into the object.
const DEFAULT_EXECUTORS: i32 = 2;

pub(in crate::kinds) fn application() -> KnownKind {
    KnownKind {
        assembly: Some(Assembly {
            switch: Switch::Flag(path("spec.suspend")),
            check: |_| Ok(()),
            pods: |app| {
                ["driver", "executor"]
                    .map(|role| Role { app, role }.pods())
                    .into_iter()
                    .collect()
            },
            read: |app, located| {
                Role {
                    app,
                    role: &located.name,
                }
                .template()
            },
            write: write_in_place,
        }),
        refusals: |app| {
            let is_client = !matches!(text(&app["spec"]["mode"]), "" | "cluster");
            Vec::from_iter(is_client.then(|| Refusal::OutsideDriver(path("spec.mode"))))
        },
        active: |app| !matches!(state(app), "" | "SUSPENDED"),
        // The operator reports it as soon as it has deleted the driver.
        suspended_since: |app| last_write(app, "status").filter(|_| state(app) == "SUSPENDED"),
        ready: is_ready,
        outcome: Some(outcome),
        ..KnownKind::new(
            "sparkoperator.k8s.io/v1beta2",
            "SparkApplication",
            "sparkapplications",
        )
    }
}

fn state(app: &Value) -> &str {
    text(&app["status"]["applicationState"]["state"])
}

/// `SUBMISSION_FAILED` is no end: the operator tries again, or goes on to `FAILED`.
fn outcome(app: &Value) -> Option<Outcome> {
    let message = &app["status"]["applicationState"]["errorMessage"];
    let report = json!({"message": message});
    matches!(state(app), "COMPLETED" | "FAILED")
        .then(|| Outcome::new(state(app) == "COMPLETED", &report))
}

fn is_ready(app: &Value) -> bool {
    let states = app["status"]["executorState"]
        .as_object()
        .into_iter()
        .flat_map(Map::values);
    let up = states
        .filter(|state| matches!(text(state), "RUNNING" | "COMPLETED"))
        .count();
    let executors = Role {
        app,
        role: "executor",
    };
    let are_up = executors
        .count()
        .is_ok_and(|count| usize::try_from(count).is_ok_and(|count| up >= count));
    state(app) == "RUNNING" && (are_up || executors.scales())
}

/// The driver, or the executors.
struct Role<'a> {
    app: &'a Value,
    role: &'a str,
}

type Found<'a> = Result<Option<Setting<'a>>, PathError>;

impl<'a> Role<'a> {
    fn field(&self, name: &str) -> Found<'a> {
        Setting::at(path(&format!("spec.{}.{name}", self.role)), self.app)
    }

    /// `ROLE` in the key stands for this role.
    fn conf(&self, key: &str) -> Found<'a> {
        let key = key.replace("ROLE", self.role);
        Setting::at(path("spec.sparkConf").key(&key), self.app)
    }

    /// The operator passes a role's fields after the configuration, so they win.
    fn setting(&self, field: &str, key: &str) -> Found<'a> {
        Ok(self.field(field)?.or(self.conf(key)?))
    }

    fn container(&self) -> String {
        format!("spark-kubernetes-{}", self.role)
    }

    fn template(&self) -> Value {
        match &self.app["spec"][self.role]["template"] {
            Value::Null => json!({"spec": {"containers": [{"name": self.container()}]}}),
            written => written.clone(),
        }
    }

    fn scales(&self) -> bool {
        let configured = self.conf("spark.dynamicAllocation.enabled").ok().flatten();
        self.app["spec"]["dynamicAllocation"]["enabled"] == true
            || configured.is_some_and(|it| it.is_true())
    }

    /// The most pods that it may have.
    fn count(&self) -> Result<i32, LayoutError> {
        if self.role == "driver" {
            return Ok(1);
        }
        if !self.scales() {
            let instances = self.setting("instances", "spark.executor.instances")?;
            return instances.map_or(Ok(DEFAULT_EXECUTORS), |it| it.count());
        }
        let field = path("spec.dynamicAllocation.maxExecutors");
        let is_passed = self.app["spec"]["dynamicAllocation"]["enabled"] == true;
        let most = Setting::at(field.clone(), self.app)?.filter(|_| is_passed);
        let most = most.or(self.conf("spark.dynamicAllocation.maxExecutors")?);
        let why = "dynamic allocation is charged for the most executors that it may start";
        most.ok_or(LayoutError::Needed { path: field, why })?
            .count()
    }

    fn cpu(&self) -> Result<Quantity, LayoutError> {
        let request = self.setting("coreRequest", "spark.kubernetes.ROLE.request.cores")?;
        let cores = request.or(self.setting("cores", "spark.ROLE.cores")?);
        cores.map_or(Ok(Quantity::from_units(1)), |it| it.quantity())
    }

    /// The heap, its overhead and, in an executor, Python's and the off-heap memory. Spark rounds
    /// each down to mebibytes.
    fn memory(&self) -> Result<Quantity, LayoutError> {
        let mebibytes = |setting: Option<Setting<'_>>, unit, default| {
            setting.map_or(Ok(default), |it| {
                it.size(unit).map(|bytes| bytes / MEBIBYTE)
            })
        };
        let heap = self.setting("memory", "spark.ROLE.memory")?;
        let heap = mebibytes(heap, MEBIBYTE, DEFAULT_HEAP_MEBIBYTES)?;
        let least = self.conf("spark.ROLE.minMemoryOverhead")?;
        let usual = self
            .share_of(heap)?
            .max(mebibytes(least, MEBIBYTE, LEAST_OVERHEAD_MEBIBYTES)?);
        let overhead = self.setting("memoryOverhead", "spark.ROLE.memoryOverhead")?;
        let mut total = heap.saturating_add(mebibytes(overhead, MEBIBYTE, usual)?);
        if self.role == "executor" {
            let python = self.conf("spark.executor.pyspark.memory")?;
            let python = python.filter(|_| self.app["spec"]["type"] == "Python");
            let is_on = self
                .conf("spark.memory.offHeap.enabled")?
                .is_some_and(|it| it.is_true());
            let off_heap = self.conf("spark.memory.offHeap.size")?.filter(|_| is_on);
            total =
                total.saturating_add(mebibytes(python, MEBIBYTE, 0)? + mebibytes(off_heap, 1, 0)?);
        }
        Ok(Quantity::from_bytes(total.saturating_mul(MEBIBYTE)))
    }

    #[expect(
        clippy::cast_precision_loss,
        clippy::cast_possible_truncation,
        reason = "Spark multiplies doubles and truncates, and the cast saturates"
    )]
    fn share_of(&self, heap: i64) -> Result<i64, LayoutError> {
        let written = (self.conf("spark.ROLE.memoryOverheadFactor")?)
            .or(self.conf("spark.kubernetes.memoryOverheadFactor")?)
            .or(Setting::at(path("spec.memoryOverheadFactor"), self.app)?);
        let factor = match (written, text(&self.app["spec"]["type"])) {
            (Some(factor), _) => (factor.text().parse::<f64>().ok())
                .filter(|factor| factor.is_finite() && *factor >= 0.0)
                .ok_or_else(|| factor.refusal("a number such as 0.1"))?,
            (None, "Python" | "R") => 0.4,
            (None, _) => 0.1,
        };
        Ok((factor * heap as f64) as i64)
    }

    /// From `gpu`, and from each pair of `spark.ROLE.resource.NAME.amount` and `.vendor`.
    fn request_devices(&self, draft: &mut Draft) -> Result<(), LayoutError> {
        let prefix = format!("spark.{}.resource.", self.role);
        for key in self.app["spec"]["sparkConf"]
            .as_object()
            .into_iter()
            .flat_map(Map::keys)
        {
            if let Some(name) = key
                .strip_prefix(&prefix)
                .and_then(|rest| rest.strip_suffix(".amount"))
                && let Some(vendor) = self.conf(&format!("{prefix}{name}.vendor"))?
                && let Some(amount) = self.conf(key)?
            {
                draft.request(&format!("{}/{name}", vendor.text()), amount.quantity()?);
            }
        }
        if let (Some(name), Some(amount)) = (self.field("gpu.name")?, self.field("gpu.quantity")?)
            && !name.text().is_empty()
            && amount.quantity()?.is_positive()
        {
            draft.request(&name.text(), amount.quantity()?);
        }
        Ok(())
    }

    fn pods(&self) -> Result<ExpectedPods, LayoutError> {
        let (spec, at) = (
            &self.app["spec"],
            path(&format!("spec.{}.template", self.role)),
        );
        let own = &spec[self.role];
        let mut draft = Draft::or_first(self.template(), &at, &self.container())?;
        draft.request("cpu", self.cpu()?);
        draft.request("memory", self.memory()?);
        self.request_devices(&mut draft)?;
        for field in ["labels", "annotations"] {
            draft.set("metadata", field, &own[field]);
        }
        draft.set("spec", "nodeSelector", &spec["nodeSelector"]);
        for field in [
            "nodeSelector",
            "affinity",
            "priorityClassName",
            "terminationGracePeriodSeconds",
        ] {
            draft.set("spec", field, &own[field]);
        }
        for (field, list) in [
            ("sidecars", "containers"),
            ("initContainers", "initContainers"),
        ] {
            let both = [draft.list(list), items(&own[field])].concat();
            draft.set(
                "spec",
                list,
                &Value::from((!both.is_empty()).then_some(both)),
            );
        }
        // Those of the template come last, as that is where an admission adds its own.
        let both = [items(&own["tolerations"]), draft.list("tolerations")].concat();
        draft.set(
            "spec",
            "tolerations",
            &Value::from((!both.is_empty()).then_some(both)),
        );
        Ok(draft.into_pods(self.role, at, self.count()?))
    }
}

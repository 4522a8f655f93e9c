//! Finds the pod templates of a manifest and prepares each.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::metadata::{Stamp, check_strings};
use super::node::{Node, field_error, join, path_error, text};
use super::{Treatment, prepare_pod};
use crate::kinds::KnownKind;
use crate::object::Gvk;
use crate::path::{FieldPath, Step};
use crate::session::{Error, Key, Session, WorkloadType};

/// A pod template to prepare, and how.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[doc(alias = "WorkloadInjectSpec")]
#[must_use]
pub struct Inject {
    path: FieldPath,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    sidecar: Option<bool>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    attachable: Option<bool>,
}

impl Inject {
    /// The template at `path`, such as `spec.template`, or all that a path with wildcards finds.
    /// The empty path is the object itself.
    pub fn new(path: FieldPath) -> Self {
        Self {
            path,
            sidecar: None,
            attachable: None,
        }
    }

    /// Whether its pods get the session's sidecar, if there is one. By default they do.
    pub fn sidecar(mut self, sidecar: bool) -> Self {
        self.sidecar = Some(sidecar);
        self
    }

    /// Whether its pods may be the target. By default they may, unless the session has a sidecar
    /// and they do not get it.
    pub fn attachable(mut self, attachable: bool) -> Self {
        self.attachable = Some(attachable);
        self
    }

    /// Whether the path leads to anything in `object`.
    pub(in crate::session) fn is_in(&self, object: &Value) -> bool {
        let paths = self.path.expand(object).unwrap_or_default();
        paths.iter().any(|path| path.get(object).is_ok())
    }
}

/// A pod template that exists in a manifest, with every default settled.
pub(in crate::session) struct Slot {
    pub(in crate::session) path: FieldPath,
    /// Empty if it has none.
    pub(in crate::session) role: String,
    pub(in crate::session) treatment: Treatment,
    /// How many pods run at once.
    pub(in crate::session) pods: u32,
    /// How many succeed in all.
    pub(in crate::session) completions: u32,
}

/// The templates that `inject` names or, if it is empty, that the workload type implies.
pub(in crate::session) fn slots(
    manifest: &str,
    object: &Value,
    session: &Session,
    kind: WorkloadType,
    inject: &[Inject],
) -> Result<Vec<Slot>, Error> {
    let implied;
    let inject = if inject.is_empty() {
        implied = implied_by(manifest, object, kind)?;
        &implied
    } else {
        inject
    };
    let known = Gvk::of_json(object).as_ref().and_then(KnownKind::find);
    // Each template that is injected is checked below, and the rest is the API server's to refuse.
    let located = known
        .and_then(|known| known.locate(object).ok())
        .unwrap_or_default();
    let known_counts: BTreeMap<_, _> = (located.iter())
        .map(|template| (spelling(&template.path), template.count.unsigned_abs()))
        .collect();
    let mut seen = BTreeSet::new();
    let mut slots = Vec::new();
    for spec in inject {
        if kind == WorkloadType::Job && spec.path.to_string() != "spec.template" {
            let problem = format!("is {}, but type job allows only spec.template", spec.path);
            return Err(Error::setting("inject path", problem));
        }
        let sidecar = spec.sidecar.unwrap_or(true);
        let treatment = Treatment {
            sidecar: sidecar && session.sidecar.is_some(),
            attachable: spec
                .attachable
                .unwrap_or(sidecar || session.sidecar.is_none()),
        };
        for path in expand(manifest, object, &spec.path)? {
            if !seen.insert(spelling(&path)) {
                return Err(Error::setting(
                    "inject path",
                    format!("{path} is given twice"),
                ));
            }
            let (pods, completions) = counts(manifest, object, &path, &known_counts)?;
            slots.push(Slot {
                role: role(&path),
                path,
                treatment,
                pods,
                completions,
            });
        }
    }
    Ok(slots)
}

fn implied_by(manifest: &str, object: &Value, kind: WorkloadType) -> Result<Vec<Inject>, Error> {
    let Some(known) = kind.gvk().as_ref().and_then(KnownKind::find) else {
        let found = format!("{} {}", text(object, "/apiVersion"), text(object, "/kind"));
        let problem = format!(
            "{found} has type generic, so it needs an inject path that says where its pod \
             template is, such as spec.template"
        );
        return Err(field_error(manifest, "kind".to_owned(), problem));
    };
    let paths = known.layouts().iter().map(|layout| &layout.template);
    let mut present = paths.clone().filter(|path| path.get(object).is_ok());
    let Some(first) = present.next() else {
        let all: Vec<_> = paths.map(ToString::to_string).collect();
        return Err(field_error(
            manifest,
            all.join(" or "),
            format!("is needed for type {kind}"),
        ));
    };
    // A PyTorchJob's workers are attachable only when it has no master.
    let others = present.map(|path| Inject::new(path.clone()).attachable(false));
    Ok([Inject::new(first.clone())]
        .into_iter()
        .chain(others)
        .collect())
}

/// The pod templates that `pattern` leads to; at least one.
fn expand(manifest: &str, object: &Value, pattern: &FieldPath) -> Result<Vec<FieldPath>, Error> {
    let mut paths = pattern
        .expand(object)
        .map_err(|e| path_error(manifest, pattern, &e))?;
    if paths.is_empty() {
        // Following the path fails, and names the step at which it does.
        paths.push(pattern.clone());
    }
    for path in &paths {
        let template = path
            .get(object)
            .map_err(|error| path_error(manifest, path, &error))?;
        if !template["spec"].is_object() {
            let problem = "must be a mapping that holds a pod spec";
            return Err(field_error(manifest, path.key("spec").to_string(), problem));
        }
        check_strings(manifest, &path.to_string(), template)?;
    }
    Ok(paths)
}

/// The same text for `a.0` and `a[0]`.
fn spelling(path: &FieldPath) -> String {
    path.to_string().replace('[', ".").replace(']', "")
}

fn role(path: &FieldPath) -> String {
    let names_a_role = |key: &str| {
        !["spec", "template"]
            .iter()
            .any(|word| key.eq_ignore_ascii_case(word))
            && !key.bytes().all(|byte| byte.is_ascii_digit())
    };
    let found = path.steps().iter().rev().find_map(|step| match step {
        Step::Key(key) if path.steps().len() > 1 && names_a_role(key) => Some(key.clone()),
        _ => None,
    });
    found.unwrap_or_default()
}

/// The pods at once and the completions, from the mapping that holds the template. The table of
/// kinds knows better where a count has more factors, as in a JobSet.
fn counts(
    manifest: &str,
    object: &Value,
    path: &FieldPath,
    known: &BTreeMap<String, u32>,
) -> Result<(u32, u32), Error> {
    let Some(holder) = path.parent() else {
        return Ok((1, 1));
    };
    let count = |key| {
        let field = holder.key(key);
        let read = |found: &Value| {
            found
                .as_u64()
                .and_then(|count| u32::try_from(count).ok())
                .ok_or_else(|| {
                    field_error(
                        manifest,
                        field.to_string(),
                        format!("is {found}, which is not a count"),
                    )
                })
        };
        field.get(object).ok().map(read).transpose()
    };
    let completions = count("completions")?;
    let parallel = count("parallelism")?
        .unwrap_or(1)
        .min(completions.unwrap_or(u32::MAX));
    let beside = count("replicas")?.unwrap_or(parallel);
    let pods = known.get(&spelling(path)).copied().unwrap_or(beside);
    Ok((pods, completions.unwrap_or(pods)))
}

impl Slot {
    pub(in crate::session) fn prepare(
        &self,
        manifest: &str,
        object: &mut Value,
        session: &Session,
        stamp: &Stamp,
    ) -> Result<(), Error> {
        let (attachable, mesh_role) = if self.treatment.attachable {
            ("true", "hub")
        } else {
            ("false", "receiver")
        };
        let stamp = stamp
            .clone()
            .label(Key::Attachable, attachable)
            .label(Key::WorkloadRole, &self.role)
            .label(
                Key::MeshRole,
                if self.treatment.sidecar {
                    mesh_role
                } else {
                    ""
                },
            );
        if let Some(holder) = self.path.parent()
            && let Ok(selector) = holder.key("selector").get(object)
            && let Some((key, value)) = stamp.clash_with(selector)
        {
            let problem =
                format!("would not match pods labelled {key}={value}; drop that key from it");
            return Err(field_error(
                manifest,
                join(&holder.to_string(), "selector"),
                problem,
            ));
        }
        let mut template = Node::at(manifest, object, &self.path)?;
        stamp.write(&mut template)?;
        prepare_pod(&mut template.mapping("spec")?, session, self.treatment)
    }
}

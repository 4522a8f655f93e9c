//! Adds okdev's sidecar, and the volumes that it shares with the target, to a pod spec.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::node::{Node, items, position, text, to_json};
use crate::session::{Error, Sidecar, non_blank};

const NAME: &str = "okdev-sidecar";
const PORTS: [(&str, u16); 2] = [("st-gui", 8384), ("st-sync", 22000)];
const WORKSPACE: &str = "workspace";
/// Volumes and where they are mounted.
const SYNCTHING: (&str, &str) = ("syncthing-home", "/var/syncthing");
const RUNTIME: (&str, &str) = ("okdev-runtime", "/var/okdev");

pub(super) fn add(spec: &mut Node<'_>, target: usize, sidecar: &Sidecar) -> Result<(), Error> {
    let image = non_blank(&sidecar.image)
        .ok_or_else(|| Error::setting("sidecar image", "is blank; name one or use no sidecar"))?;
    if spec.get("hostPID") == true {
        return Err(spec.error(
            "hostPID",
            "rules out the sidecar's shared process namespace",
        ));
    }
    if spec.get("os")["name"] == "windows" {
        return Err(spec.error(
            "os.name",
            "is windows, which rules out the privileged sidecar",
        ));
    }
    spec.set("shareProcessNamespace", true);
    add_volumes(spec, sidecar)?;

    let mut target = spec.item("containers", target)?;
    let configured = non_blank(&sidecar.workspace_path).unwrap_or("/workspace");
    let workspace = ensure_mount(&mut target, (WORKSPACE, configured))?;
    ensure_mount(&mut target, RUNTIME)?;
    let path = text(&workspace, "/mountPath");
    let tmux = sidecar.tmux.then_some(("OKDEV_TMUX", "1"));
    for variable in [("OKDEV_CONTAINER_ROLE", "dev"), ("OKDEV_WORKSPACE", path)]
        .iter()
        .chain(&tmux)
    {
        ensure_variable(&mut target, *variable)?;
    }
    if [SYNCTHING.1, RUNTIME.1]
        .iter()
        .any(|taken| same_path(taken, path))
    {
        let problem = format!("has the workspace at {path}, which the sidecar needs for itself");
        return Err(target.error("volumeMounts", problem));
    }

    let own = [
        ("OKDEV_WORKSPACE", path),
        ("OKDEV_CONTAINER_ROLE", "sidecar"),
    ];
    let mut env: Vec<_> = own.into_iter().chain(tmux).map(variable).collect();
    // The copied mount means the same directory only with the variables that it refers to.
    let (referred, sources) = variables_of(text(&workspace, "/subPathExpr"), &target);
    env.extend(referred);

    if position(items(spec.get("containers")), NAME).is_some() {
        return Ok(());
    }
    check_room(spec)?;
    let mut container = json!({
        "name": NAME,
        "image": image,
        "imagePullPolicy": if is_pinned(image) { "IfNotPresent" } else { "Always" },
        "resources": to_json("sidecar resources", &sidecar.resources)?,
        "securityContext": {"privileged": true},
        "ports": PORTS.map(|(name, port)| json!({"name": name, "containerPort": port})),
        "volumeMounts": [workspace, mount(SYNCTHING), mount(RUNTIME)],
        "env": env,
    });
    if let (Some(fields), false) = (container.as_object_mut(), sources.is_empty()) {
        fields.insert("envFrom".to_owned(), sources.into());
    }
    spec.list("containers")?.push(container);
    Ok(())
}

/// The entries of a container's `env` that `expression` depends on, and its `envFrom` if they do not
/// define all that it does.
fn variables_of(expression: &str, container: &Node<'_>) -> (Vec<Value>, Vec<Value>) {
    let mut wanted: BTreeSet<_> = references(expression).collect();
    let (mut undefined, mut entries) = (wanted.clone(), Vec::new());
    // A value can refer only to the variables before it.
    for entry in items(container.get("env")).iter().rev() {
        let name = text(entry, "/name");
        if wanted.contains(name) {
            undefined.remove(name);
            undefined.extend(references(text(entry, "/value")));
            wanted.extend(references(text(entry, "/value")));
            entries.push(entry.clone());
        }
    }
    entries.reverse();
    let sources = items(container.get("envFrom")).iter();
    (
        entries,
        sources.filter(|_| !undefined.is_empty()).cloned().collect(),
    )
}

/// The names in each `$(NAME)`. `$$` stands for a dollar sign.
fn references(text: &str) -> impl Iterator<Item = &str> {
    let opened = text.split("$$").flat_map(|part| part.split("$(").skip(1));
    opened.filter_map(|rest| Some(rest.split_once(')')?.0))
}

fn add_volumes(spec: &mut Node<'_>, sidecar: &Sidecar) -> Result<(), Error> {
    let empty_dir = |name: &str| json!({"name": name, "emptyDir": {}});
    let given = sidecar
        .volumes
        .iter()
        .map(|volume| to_json("sidecar volume", volume));
    for volume in given.chain([WORKSPACE, SYNCTHING.0, RUNTIME.0].map(|name| Ok(empty_dir(name)))) {
        let volume = volume?;
        let name = text(&volume, "/name");
        let volumes = spec.list("volumes")?;
        match volumes.iter().find(|present| present["name"] == name) {
            None => volumes.push(volume),
            Some(present) if *present == volume || volume == empty_dir(name) => {}
            Some(_) => {
                let problem =
                    format!("has a volume {name:?} that differs from the session's; drop one");
                return Err(spec.error("volumes", problem));
            }
        }
    }
    Ok(())
}

/// The container's mount of a volume: the one at `path`, else the first, else a new one.
fn ensure_mount(container: &mut Node<'_>, (volume, path): (&str, &str)) -> Result<Value, Error> {
    let mounts = items(container.get("volumeMounts"));
    let at_path = |mount: &&Value| same_path(text(mount, "/mountPath"), path);
    let mut own = mounts.iter().filter(|mount| mount["name"] == volume);
    if let Some(found) = own.clone().find(at_path).or_else(|| own.next()) {
        return Ok(found.clone());
    }
    if let Some(other) = mounts.iter().find(at_path) {
        let problem = format!(
            "has {} at {path}, where {volume:?} has to go",
            other["name"]
        );
        return Err(container.error("volumeMounts", problem));
    }
    let clashes = |device: &Value| device["name"] == volume || device["devicePath"] == path;
    if items(container.get("volumeDevices")).iter().any(clashes) {
        let problem = format!("clashes with mounting {volume:?} at {path}");
        return Err(container.error("volumeDevices", problem));
    }
    let added = mount((volume, path));
    container.list("volumeMounts")?.push(added.clone());
    Ok(added)
}

fn ensure_variable(container: &mut Node<'_>, (name, value): (&str, &str)) -> Result<(), Error> {
    let env = container.list("env")?;
    let Some(index) = position(env, name) else {
        env.push(variable((name, value)));
        return Ok(());
    };
    let mut present = container.item("env", index)?;
    let old = present.get("value");
    let blank = old
        .as_str()
        .map_or(old.is_null(), |old| non_blank(old).is_none());
    if blank && present.get("valueFrom").is_null() {
        present.set("value", value);
    }
    Ok(())
}

/// Refuses a spec that the API server would reject once the sidecar is in it.
fn check_room(spec: &Node<'_>) -> Result<(), Error> {
    if position(items(spec.get("initContainers")), NAME).is_some() {
        return Err(spec.error("initContainers", format!("already uses the name {NAME}")));
    }
    // On the host's network every container port is a host port, and those must be distinct.
    let mut ports = items(spec.get("containers"))
        .iter()
        .flat_map(|c| items(&c["ports"]));
    let taken = ports.find(|port| {
        matches!(text(port, "/protocol"), "" | "TCP")
            && PORTS.iter().any(|(_, ours)| port["containerPort"] == *ours)
    });
    match taken.filter(|_| spec.get("hostNetwork") == true) {
        Some(port) => {
            let problem = format!(
                "use host port {}, which the sidecar needs",
                port["containerPort"]
            );
            Err(spec.error("containers", problem))
        }
        None => Ok(()),
    }
}

fn mount((name, path): (&str, &str)) -> Value {
    json!({"name": name, "mountPath": path})
}

fn variable((name, value): (&str, &str)) -> Value {
    json!({"name": name, "value": value})
}

fn same_path(a: &str, b: &str) -> bool {
    a.trim_end_matches('/') == b.trim_end_matches('/')
}

/// Whether the image has a digest, or a tag such as `v1.2.3` or `1.2.3-rc.1`.
fn is_pinned(image: &str) -> bool {
    fn after_number(text: &str) -> Option<&str> {
        let rest = text.trim_start_matches(|c: char| c.is_ascii_digit());
        (rest.len() < text.len()).then_some(rest)
    }
    let after_version = || {
        let (_, tag) = image.rsplit('/').next()?.rsplit_once(':')?;
        let minor = after_number(tag.strip_prefix('v').unwrap_or(tag))?.strip_prefix('.')?;
        after_number(after_number(minor)?.strip_prefix('.')?)
    };
    let is_suffix = |rest: &str| {
        let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '-');
        rest.is_empty()
            || (rest.len() > 1 && rest.starts_with(['.', '-']) && rest.chars().all(allowed))
    };
    image.contains("@sha256:") || after_version().is_some_and(is_suffix)
}

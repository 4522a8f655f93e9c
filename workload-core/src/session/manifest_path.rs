use std::path::{Component, Path, PathBuf};

use super::non_blank;

/// Finds the manifest that a configuration file names; `None` if `manifest` is blank.
///
/// A relative path is tried beside the configuration and then, if that is
/// `<root>/.okdev/okdev.yaml`, in `<root>`. The first that exists wins, else the first. An empty
/// `config` means the current directory. Links are not followed and nothing is made absolute.
#[doc(alias = "ResolveManifestPath")]
pub fn resolve_manifest_path(config: &Path, manifest: &str) -> Option<PathBuf> {
    let manifest = Path::new(non_blank(manifest)?);
    if manifest.is_absolute() {
        return Some(manifest.to_owned());
    }
    let config = clean(config);
    let from = |folder: Option<&Path>| clean(&folder.unwrap_or(Path::new("")).join(manifest));
    let beside = from(config.parent());
    let in_root = from(config.parent().and_then(Path::parent));
    let use_root = config.ends_with(".okdev/okdev.yaml") && !beside.exists() && in_root.exists();
    Some(if use_root { in_root } else { beside })
}

/// Resolves `.` and `..` as text.
fn clean(path: &Path) -> PathBuf {
    let mut kept = Vec::new();
    for component in path.components() {
        match (component, kept.last()) {
            (Component::CurDir, _) | (Component::ParentDir, Some(Component::RootDir)) => {}
            (Component::ParentDir, Some(Component::Normal(_))) => drop(kept.pop()),
            _ => kept.push(component),
        }
    }
    if kept.is_empty() {
        kept.push(Component::CurDir);
    }
    kept.iter().collect()
}

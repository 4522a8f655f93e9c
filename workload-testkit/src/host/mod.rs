//! What the kit takes from the machine: programs, processes, ports, folders and a thread.

mod cache;
mod go;
mod packages;
mod port;
mod process;
mod runtime;
mod sandbox;

use std::{
    fs,
    path::Path,
    sync::{Mutex, MutexGuard, PoisonError},
};

pub use packages::kubectl;
#[cfg(feature = "download")]
pub use packages::{Download, install_binaries};
pub use port::free_address;
pub(crate) use {
    cache::{Cache, Entry, announce, path_from_env},
    go::{GoProgram, Manifests},
    packages::{ETCD, KUBERNETES},
    port::{Port, with_fresh_ports},
    process::Process,
    runtime::{Shared, in_background},
    sandbox::Sandbox,
};

use crate::{Error, Result};

/// Writes a file, and the folders above it.
pub(crate) fn write_file(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    path.parent()
        .map_or(Ok(()), fs::create_dir_all)
        .and_then(|()| fs::write(path, contents))
        .map_err(Error::io("write", path))
}

/// Locks past poisoning: one test's panic must not fail the others on a shared control plane.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

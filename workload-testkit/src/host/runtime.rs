use std::{future::pending, io, panic::resume_unwind, path::Path, pin::Pin, sync::Mutex, thread};

use tokio::{
    runtime::{Builder, Handle},
    sync::OnceCell,
};

use super::lock;
use crate::{Error, Result};

/// Runs `work` on the kit's own thread, whose runtime outlives that of any one test.
pub(crate) async fn in_background<T: Send + 'static>(
    work: Pin<Box<dyn Future<Output = Result<T>> + Send>>,
) -> Result<T> {
    let failed = || Error::io("run", Path::new("the test kit's thread"));
    match handle().map_err(failed())?.spawn(work).await {
        Ok(outcome) => outcome,
        Err(error) if error.is_panic() => resume_unwind(error.into_panic()),
        Err(error) => Err(failed()(error.into())),
    }
}

fn handle() -> io::Result<Handle> {
    static HANDLE: Mutex<Option<Handle>> = Mutex::new(None);
    let mut slot = lock(&HANDLE);
    if let Some(handle) = &*slot {
        return Ok(handle.clone());
    }
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let handle = runtime.handle().clone();
    thread::Builder::new()
        .name("workload-testkit".to_owned())
        .spawn(move || runtime.block_on(pending::<()>()))?;
    Ok(slot.insert(handle).clone())
}

/// One value per distinct key, made on first use and kept until the process ends.
pub(crate) struct Shared<K, V: 'static>(Mutex<Vec<(K, &'static OnceCell<V>)>>);

impl<K: PartialEq, V> Shared<K, V> {
    pub(crate) const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    pub(crate) fn cell(&self, key: K) -> &'static OnceCell<V> {
        let mut cells = lock(&self.0);
        if let Some((_, cell)) = cells.iter().find(|(known, _)| *known == key) {
            return cell;
        }
        let cell = Box::leak(Box::new(OnceCell::new()));
        cells.push((key, cell));
        cell
    }
}

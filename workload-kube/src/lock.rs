use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks `mutex` even after a panic, so that one in a reconciler does not stop the others.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

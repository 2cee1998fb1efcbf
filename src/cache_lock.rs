//! A lock that a forked process never waits for in vain.

use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};

use once_cell::race::OnceBox;

/// A mutex around a value that can start afresh at any time, as a cache can.
///
/// A forked child inherits each lock in the state that it had, but not the thread that held it. So a process
/// that finds an inherited one taken goes on with a new one.
pub(crate) struct CacheLock<T: Default> {
    mutex: Mutex<T>,
    process: u32,
    successor: OnceBox<CacheLock<T>>,
}

impl<T: Default> Default for CacheLock<T> {
    fn default() -> Self {
        CacheLock { mutex: Mutex::default(), process: std::process::id(), successor: OnceBox::new() }
    }
}

impl<T: Default> CacheLock<T> {
    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        match self.successor.get().is_none().then(|| self.mutex.try_lock()) {
            Some(Ok(guard)) => guard,
            Some(Err(TryLockError::Poisoned(poisoned))) => poisoned.into_inner(),
            Some(Err(TryLockError::WouldBlock)) if self.process == std::process::id() => {
                self.mutex.lock().unwrap_or_else(PoisonError::into_inner)
            }
            _ => self.successor.get_or_init(Box::default).lock(),
        }
    }
}

impl<T: Default> Drop for CacheLock<T> {
    fn drop(&mut self) {
        // A holder that a fork left behind may have been halfway through changing the value.
        if matches!(self.mutex.try_lock(), Err(TryLockError::WouldBlock)) {
            std::mem::forget(std::mem::take(&mut self.mutex));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_inherited_lock_keeps_its_value_unless_it_is_taken() {
        let mut lock = CacheLock::<Vec<u8>>::default();
        lock.process += 1;
        lock.lock().push(1);
        let left_behind = lock.lock();
        assert_eq!(*left_behind, [1]);
        lock.lock().push(2);
        drop(left_behind);
        assert_eq!(*lock.lock(), [2]);
    }
}

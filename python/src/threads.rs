//! Long work: letting other Python threads run, and hearing Ctrl-C.

use std::cell::Cell;
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use sparsegg::{Options, interruptible, with_threads};

use crate::error::OrRaise;

/// Work on fewer items than this takes a few microseconds.
const FEW: usize = 1 << 14;
/// From this many items on, the hand-over to another thread is lost in the work.
const MANY: usize = 1 << 22;
/// Looking for signals takes the GIL, which a busy thread gives up only after milliseconds.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

/// Does work without the GIL, and stops it if a signal's handler raises.
///
/// The work should not drop the last owner of a Python object: PyO3 takes a lock for that, which a fork could
/// leave taken.
pub fn detached<T: Send>(py: Python, work: impl FnOnce() -> sparsegg::Result<T> + Send) -> PyResult<T> {
    let (result, raised) = py.detach(|| {
        let (looked, raised) = (Cell::new(None), Cell::new(None));
        let should_stop = || {
            let since = looked.get().unwrap_or_else(Instant::now);
            looked.set(Some(since));
            if since.elapsed() < SIGNAL_INTERVAL {
                return false;
            }
            looked.set(None);
            let outcome = Python::try_attach(|py| py.check_signals()).unwrap_or(Ok(()));
            outcome.map_err(|error| raised.set(Some(error))).is_err()
        };
        (interruptible(should_stop, work), raised.take())
    });
    raised.map_or_else(|| result.or_raise(), Err)
}

/// Checks or copies this many items, with the GIL only if they are few.
pub fn sized<T: Send>(
    py: Python,
    items: usize,
    options: Option<&Options>,
    work: impl FnOnce() -> sparsegg::Result<T> + Send,
) -> PyResult<T> {
    match options {
        _ if items < FEW => work().or_raise(),
        Some(options) if items >= MANY => detached(py, || with_threads(options.thread_count(), work)),
        _ => detached(py, work),
    }
}

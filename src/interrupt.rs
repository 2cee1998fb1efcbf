//! Stopping long work when its caller asks.
//!
//! [`interruptible`] opens a scope on its thread, and long loops call [`check`]. Only that thread asks the
//! caller. Threads that help it see the answer through a [`Caller`].

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::{Error, Result, float_flags};

/// The caller has asked to stop. Pass it on with `?`, in any wrapping.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("interrupted")]
pub(crate) struct Interrupted;

impl From<Interrupted> for Error {
    fn from(_: Interrupted) -> Error {
        Error::Interrupted
    }
}

#[derive(Clone, Copy)]
struct Scope<'a> {
    stopped: &'a Arc<AtomicBool>,
    /// Missing on a thread that only helps.
    ask: Option<&'a dyn Fn() -> bool>,
}

thread_local! {
    /// Not really `'static`: it lives until the [`within`] that set it returns, and must not be kept longer.
    static SCOPE: Cell<Option<Scope<'static>>> = const { Cell::new(None) };
}

fn within<T>(scope: Option<Scope>, work: impl FnOnce() -> T) -> T {
    struct Restore(Option<Scope<'static>>);
    impl Drop for Restore {
        fn drop(&mut self) {
            SCOPE.set(self.0);
        }
    }
    // SAFETY: only the lifetime changes. The scope is taken out again before this function returns or unwinds,
    // and the functions of this file that read it keep no copy once they return.
    let scope = unsafe { std::mem::transmute::<Option<Scope>, Option<Scope<'static>>>(scope) };
    let _restore = Restore(SCOPE.replace(scope));
    work()
}

/// Runs `work`, in which this crate's long calls fail with [`Error::Interrupted`] once `should_stop` says yes.
///
/// That covers planning, running, building and converting tensors, and file access, on all the threads that
/// they use. Calls that other threads make go on. `should_stop` is called often, so it should be quick, and
/// only on this thread.
///
/// ```
/// use std::sync::atomic::{AtomicBool, Ordering};
///
/// let cancelled = AtomicBool::new(true); // set by a signal's handler, or by another thread
/// let should_stop = || cancelled.load(Ordering::Relaxed);
/// let matrix = sparsegg::interruptible(should_stop, || sparsegg::generate::stencil(&[1000, 1000]));
/// std::assert_matches!(matrix, Err(sparsegg::Error::Interrupted));
/// ```
pub fn interruptible<T>(should_stop: impl Fn() -> bool, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let (stopped, outer) = (Arc::new(AtomicBool::new(false)), SCOPE.get());
    // Calls that `should_stop` makes itself are not part of the work.
    let ask = || within(None, &should_stop) || outer.is_some_and(Scope::is_stopped);
    within(Some(Scope { stopped: &stopped, ask: Some(&ask) }), work)
        .map_err(|error| if stopped.load(Ordering::Relaxed) { Error::Interrupted } else { error })
}

impl Scope<'_> {
    fn is_stopped(self) -> bool {
        // A kernel may poll in the middle of a range guard, and the caller's code may set or clear the flags.
        if !self.stopped.load(Ordering::Relaxed) && self.ask.is_some_and(float_flags::preserve) {
            self.stopped.store(true, Ordering::Relaxed);
        }
        self.stopped.load(Ordering::Relaxed)
    }
}

/// Fails once the caller has asked to stop, and from then on. It takes up to tens of nanoseconds.
///
/// The caller's own code may run here, and call this crate again, so hold no lock that other calls take.
#[inline]
pub(crate) fn check() -> Result<(), Interrupted> {
    if SCOPE.get().is_some_and(Scope::is_stopped) { Err(Interrupted) } else { Ok(()) }
}

/// Fails if an earlier [`check`] has failed, without asking the caller again.
#[inline]
pub(crate) fn propagate() -> Result<(), Interrupted> {
    if SCOPE.get().is_some_and(|scope| scope.stopped.load(Ordering::Relaxed)) {
        Err(Interrupted)
    } else {
        Ok(())
    }
}

/// Like [`check`], for a loop whose turns are too short to check each, given the number of this turn.
#[inline]
pub(crate) fn check_turn(turn: usize) -> Result<(), Interrupted> {
    if turn.is_multiple_of(1 << 12) { check() } else { Ok(()) }
}

/// Whether this thread is the one that asks, so that it must keep [checking](check) while it waits for others.
pub(crate) fn is_asking() -> bool {
    SCOPE.get().is_some_and(|scope| scope.ask.is_some())
}

/// Whom a thread works for. The default is a caller who never interrupts.
#[derive(Clone, Default)]
pub(crate) struct Caller(Option<Arc<AtomicBool>>);

impl Caller {
    pub fn current() -> Caller {
        Caller(SCOPE.get().map(|scope| scope.stopped.clone()))
    }

    pub fn can_interrupt(&self) -> bool {
        self.0.is_some()
    }

    /// Does work for this caller on any thread, so that its [`check`]s fail just when the caller's do.
    pub fn serve<T>(&self, work: impl FnOnce() -> T) -> T {
        within(self.0.as_ref().map(|stopped| Scope { stopped, ask: None }), work)
    }
}

//! Ctrl-C and `kill` end the process at once, except where there is something to clean up or to return to.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use signal_hook::{consts, flag};

use crate::failure::{Failure, Outcome};

struct Signals {
    are_fatal: Arc<AtomicBool>,
    /// The latest one's number, or 0.
    caught: Arc<AtomicUsize>,
}

static SIGNALS: LazyLock<Signals> = LazyLock::new(|| {
    const ALLOWED: &str = "this signal can be caught";
    let signals = Signals { are_fatal: Arc::new(true.into()), caught: Arc::default() };
    for signal in [consts::SIGINT, consts::SIGTERM] {
        flag::register_conditional_default(signal, signals.are_fatal.clone()).expect(ALLOWED);
        flag::register_usize(signal, signals.caught.clone(), signal as usize).expect(ALLOWED);
    }
    // With a handler, a write past the limit on file sizes fails like any other.
    #[cfg(unix)]
    flag::register(consts::SIGXFSZ, Arc::default()).expect(ALLOWED);
    signals
});

/// Does work that a signal ends with [`Failure::Stopped`], so that its temporary files are removed.
pub fn stoppable<T>(work: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
    let Signals { are_fatal, caught } = &*SIGNALS;
    let is_outermost = are_fatal.swap(false, SeqCst);
    if !is_outermost {
        return work();
    }
    let outcome = sparsegg::interruptible(|| caught.load(SeqCst) != 0, || Ok(work()));
    are_fatal.store(true, SeqCst);
    match caught.swap(0, SeqCst) {
        0 => outcome?,
        signal => Err(Failure::Stopped(signal as i32)),
    }
}

/// Runs `write`, which may block on standard output for ever, so that a signal still ends [`stoppable`] work.
pub fn run_blocking(write: impl FnOnce() -> Outcome + Send + 'static) -> Outcome {
    let writer = std::thread::Builder::new().spawn(write).map_err(Failure::Stdout)?;
    while !writer.is_finished() {
        match SIGNALS.caught.load(SeqCst) {
            0 => std::thread::sleep(Duration::from_millis(1)),
            signal => return Err(Failure::Stopped(signal as i32)),
        }
    }
    writer.join().unwrap_or_else(|payload| std::panic::resume_unwind(payload))
}

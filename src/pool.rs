//! Rayon pools of a chosen size.
//!
//! Nothing in this crate may use rayon's global pool, which a forked child would wait for forever.

use std::num::NonZero;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use once_cell::race::{OnceBox, OnceNonZeroUsize};
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::address_space;
use crate::cache_lock::CacheLock;
use crate::interrupt::{self, Caller, Interrupted};

/// As for a main thread on Linux.
const DETACHED_STACK_BYTES: usize = 8 << 20;
/// The most threads that a plan may ask for.
pub(crate) const MOST_THREADS: usize = 1024;
/// Pools of further sizes replace the one used longest ago.
const MOST_POOLS: usize = 16;
/// How often a thread that waits for a pool asks whether to stop.
const ASKING_INTERVAL: Duration = Duration::from_millis(5);

/// `RAYON_NUM_THREADS`, or else the number of cores.
pub(crate) fn default_threads() -> usize {
    static THREADS: OnceNonZeroUsize = OnceNonZeroUsize::new();
    let threads = THREADS.get_or_init(|| {
        let asked = std::env::var("RAYON_NUM_THREADS").ok().and_then(|text| text.parse().ok());
        asked.or_else(|| std::thread::available_parallelism().ok()).unwrap_or(NonZero::<usize>::MIN)
    });
    threads.get().min(MOST_THREADS)
}

/// The number of threads that [`spread`] would use.
pub(crate) fn current_threads() -> usize {
    if rayon::current_thread_index().is_some() { rayon::current_num_threads() } else { default_threads() }
}

#[derive(Default)]
struct Pools {
    process: u32,
    /// Each with the size that was requested. The latest used comes last.
    kept: Vec<(usize, Arc<ThreadPool>)>,
}

/// A pool of this size, or a smaller one under a memory limit, unless no thread can be started.
pub(crate) fn pool(size: usize) -> Option<Arc<ThreadPool>> {
    static POOLS: OnceBox<CacheLock<Pools>> = OnceBox::new();
    let (mut pools, process) = (POOLS.get_or_init(Box::default).lock(), std::process::id());
    if pools.process != process {
        // A forked child inherits the pools but not their threads, whose locks even dropping them would take.
        std::mem::forget(std::mem::replace(&mut *pools, Pools { process, kept: Vec::new() }));
    }
    let kept = &mut pools.kept;
    if let Some(position) = kept.iter().rposition(|&(requested, _)| requested == size) {
        kept[position..].rotate_left(1);
    } else {
        kept.push((size, start_pool(size)?.into()));
        kept.drain(..kept.len().saturating_sub(MOST_POOLS));
    }
    kept.last().map(|(_, pool)| pool.clone())
}

fn start_pool(requested_size: usize) -> Option<ThreadPool> {
    let builder = ThreadPoolBuilder::new().thread_name(|number| format!("sparsegg-{number}"));
    let Some(max_size) = address_space::count_affordable_threads() else {
        return builder.num_threads(requested_size).build().ok();
    };
    let size = NonZero::new(requested_size.min(max_size))?.get();
    let (sender, started) = mpsc::channel();
    let pool = builder.num_threads(size).start_handler(move |_| _ = sender.send(())).build().ok()?;
    // A thread allocates as it starts, and aborts the process if the caller has taken the memory by then.
    started.iter().take(size).for_each(drop);
    Some(pool)
}

/// Runs work that reads, converts or writes tensors on this many threads.
pub fn with_threads<T: Send>(threads: usize, work: impl FnOnce() -> T + Send) -> T {
    let Some(pool) = pool(threads.clamp(1, MOST_THREADS)) else {
        // The system has no threads to spare. Unless this one is in a pool, it becomes a pool of its own for good.
        std::mem::forget(ThreadPoolBuilder::new().num_threads(1).use_current_thread().build());
        return work();
    };
    if pool.current_thread_index().is_some() {
        return work();
    }
    let caller = Caller::current();
    let work = || caller.serve(work);
    if !interrupt::is_asking() {
        return Caller::default().serve(|| pool.install(work));
    }
    let (mut result, (running, ended)) = (None, mpsc::channel::<()>());
    pool.in_place_scope(|scope| {
        scope.spawn(|_| {
            let _running = running;
            result = Some(work());
        });
        while ended.recv_timeout(ASKING_INTERVAL) == Err(RecvTimeoutError::Timeout) {
            // The work's own checks see the answer.
            _ = interrupt::check();
        }
    });
    result.expect("the scope passes on a panic")
}

/// Runs `work` that has long stretches without a [check](interrupt::check) on a thread of its own.
///
/// An interruption returns at once, and leaves that thread to end at its next check.
pub(crate) fn run_detached<T: Send + 'static, W: FnOnce() -> T + Send + 'static>(
    work: W,
) -> Result<T, Interrupted> {
    let caller = Caller::current();
    if !caller.can_interrupt() || address_space::count_affordable_threads() == Some(0) {
        return Ok(work());
    }
    let ((sender, receiver), (running, ended)) = (mpsc::channel::<W>(), mpsc::channel::<()>());
    let spawned = std::thread::Builder::new().stack_size(DETACHED_STACK_BYTES).spawn(move || {
        let _running = running;
        caller.serve(receiver.recv().expect("the work is sent once the thread exists"))
    });
    let Ok(thread) = spawned else { return Ok(work()) };
    sender.send(work).expect("the thread waits for its work");
    while ended.recv_timeout(ASKING_INTERVAL) == Err(RecvTimeoutError::Timeout) {
        interrupt::check()?;
    }
    Ok(thread.join().unwrap_or_else(|payload| std::panic::resume_unwind(payload)))
}

/// Runs rayon's parallel calls on the pool that this thread is in, or else on one of the default size.
///
/// Each of their jobs that [checks](interrupt::check) must [serve](Caller::serve) the caller given.
pub(crate) fn spread<T: Send>(calls: impl FnOnce(&Caller) -> T + Send) -> T {
    let caller = Caller::current();
    // While it waits, a worker takes on jobs of unrelated calls, which must not stop with this one.
    let calls = || Caller::default().serve(|| calls(&caller));
    if rayon::current_thread_index().is_some() { calls() } else { with_threads(default_threads(), calls) }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering};

    use super::*;
    use crate::tensor::parallel;
    use crate::{Error, Result, interruptible};

    fn endless() -> Result<()> {
        loop {
            interrupt::check()?;
            std::thread::yield_now();
        }
    }

    #[test]
    fn pools_do_not_pile_up() {
        let first = Arc::downgrade(&pool(40).unwrap());
        (20..20 + MOST_POOLS).for_each(|size| assert_eq!(with_threads(size, current_threads), size));
        assert!(first.upgrade().is_none());
    }

    #[test]
    fn workers_stop_with_their_caller() {
        let jobs = || parallel::map(vec![(); 5], |()| endless()).into_iter().collect::<Result<()>>();
        std::assert_matches!(interruptible(|| true, jobs), Err(Error::Interrupted));
        std::assert_matches!(interruptible(|| true, || with_threads(3, jobs)), Err(Error::Interrupted));
        std::assert_matches!(
            interruptible(|| true, || interruptible(|| false, jobs)),
            Err(Error::Interrupted)
        );
        assert!(interrupt::check().is_ok());
    }

    #[test]
    fn detached_work_is_abandoned_on_an_interruption() {
        let (sender, receiver) = mpsc::channel::<()>();
        let blocked = || Ok(run_detached(move || receiver.recv())?);
        std::assert_matches!(interruptible(|| true, blocked), Err(Error::Interrupted));
        assert!(sender.send(()).is_ok());
        assert_eq!(interruptible(|| false, || Ok(run_detached(|| 7)?)).unwrap(), 7);
    }

    #[test]
    fn a_worker_that_waits_does_not_stop_the_unrelated_job_that_it_takes_on() {
        let pool = ThreadPoolBuilder::new().num_threads(1).build().unwrap();
        let went_on = Arc::new(AtomicBool::new(false));
        let noted = went_on.clone();
        let stopped = || {
            assert!(interrupt::check().is_err());
            rayon::spawn(move || noted.store(interrupt::check().is_ok(), Ordering::Relaxed));
            spread(|_| rayon::yield_now());
            endless()
        };
        assert!(pool.install(|| interruptible(|| true, stopped)).is_err());
        assert!(went_on.load(Ordering::Relaxed));
    }
}

//! Shares short jobs among threads, at the price of a few cache misses.
//!
//! Waking a thread takes longer than many a job. So a helper stays in its *seat* for a while after one
//! job, watching for the next, and a caller never waits for a helper that has not begun.

use std::cell::LazyCell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicUsize};
use std::time::{Duration, Instant};

use crate::interrupt::{self, Caller};
use crate::pool::{MOST_THREADS, pool};

/// How long a helper watches for another job before it goes back to its pool.
const LINGER: Duration = Duration::from_micros(200);
/// It goes back after this long in any case, as the pool may have lent it in the midst of other work.
const LONGEST_STAY: Duration = Duration::from_millis(20);
/// How many times a waiting thread looks before it offers its core to others.
const LOOKS: usize = 128;

/// A value with cache lines to itself.
#[derive(Default)]
#[repr(align(128))]
struct Apart<T>(T);

struct Job<'a> {
    work: &'a (dyn Fn(usize) + Sync),
    caller: Caller,
    panicked: AtomicBool,
}

/// One of the two states below, or a job that is on offer, or one marked as [`taken`].
type Seat = AtomicPtr<Job<'static>>;

const EMPTY: *mut Job<'static> = ptr::null_mut();
const WATCHING: *mut Job<'static> = ptr::without_provenance_mut(1);

fn taken(job: *mut Job<'static>) -> *mut Job<'static> {
    job.map_addr(|address| address | 1)
}

fn seats() -> &'static [Apart<Seat>] {
    static SEATS: [Apart<Seat>; MOST_THREADS] = [const { Apart(Seat::new(EMPTY)) }; MOST_THREADS];
    static PROCESS: AtomicU32 = AtomicU32::new(0);
    // A forked child inherits the seats but not their helpers. One of its threads clears them while the others do without.
    let (process, clearing) = (std::process::id(), !std::process::id());
    match PROCESS.load(Acquire) {
        owner if owner == process => &SEATS,
        owner if owner == clearing || PROCESS.compare_exchange(owner, clearing, AcqRel, Relaxed).is_err() => {
            &[]
        }
        _ => {
            SEATS
                .iter()
                .filter(|seat| seat.0.load(Relaxed) != EMPTY)
                .for_each(|seat| seat.0.store(EMPTY, Relaxed));
            PROCESS.store(process, Release);
            &SEATS
        }
    }
}

/// Does the jobs that are offered to a seat, as this member of their teams, until none has come for a while.
fn occupy(seat: &Seat, member: usize) {
    let arrived = Instant::now();
    let mut since = arrived;
    loop {
        let offered =
            (0..LOOKS).map(|_| (std::hint::spin_loop(), seat.load(Relaxed)).1).find(|&job| job != WATCHING);
        if let Some(job) =
            offered.filter(|&job| seat.compare_exchange(job, taken(job), Acquire, Relaxed).is_ok())
        {
            // SAFETY: the caller keeps its job alive until the seat no longer shows it as taken.
            let Job { work, caller, panicked } = unsafe { &*job };
            if catch_unwind(AssertUnwindSafe(|| caller.serve(|| work(member)))).is_err() {
                panicked.store(true, Relaxed);
            }
            seat.store(WATCHING, Release);
            since = Instant::now();
        } else {
            std::thread::yield_now();
        }
        let is_done = since - arrived > LONGEST_STAY || offered.is_none() && since.elapsed() > LINGER;
        if is_done && seat.compare_exchange(WATCHING, EMPTY, Relaxed, Relaxed).is_ok() {
            return;
        }
    }
}

/// The threads that do a job together.
#[derive(Clone, Copy)]
pub struct Team {
    pub members: usize,
    /// The size of the pool that they come from.
    pub pool: usize,
}

impl Team {
    /// Calls `work(0)` on this thread, and `work(k)` on each other member `k` that comes before that returns.
    pub fn run(self, work: &(dyn Fn(usize) + Sync)) {
        if self.members <= 1 {
            return work(0);
        }
        let job = Job { work, caller: Caller::current(), panicked: false.into() };
        let (offer, seats) = ((&raw const job).cast_mut().cast::<Job<'static>>(), seats());
        let seats = &seats[..seats.len().min(self.members - 1)];
        let pool = LazyCell::new(|| pool(self.pool));
        for (number, Apart(seat)) in seats.iter().enumerate() {
            // A seat that another caller has is left to it.
            if seat.compare_exchange(WATCHING, offer, Release, Relaxed) == Err(EMPTY)
                && let Some(pool) = pool.as_ref().filter(|pool| number < pool.current_num_threads())
                && seat.compare_exchange(EMPTY, offer, Release, Relaxed).is_ok()
            {
                pool.spawn(move || occupy(seat, number + 1));
            }
        }
        let own = catch_unwind(AssertUnwindSafe(|| work(0)));
        for Apart(seat) in seats {
            _ = seat.compare_exchange(offer, WATCHING, Relaxed, Relaxed);
            wait_while(|| seat.load(Acquire) == taken(offer));
        }
        own.unwrap_or_else(|panic| resume_unwind(panic));
        assert!(!job.panicked.load(Relaxed), "a helper panicked");
    }

    /// Calls `work` once for each number below `parts`.
    pub fn share(self, parts: usize, work: impl Fn(usize) + Sync) {
        let next = AtomicUsize::new(0);
        let claim = || Some(next.fetch_add(1, Relaxed)).filter(|&part| part < parts);
        self.run(&|_| std::iter::from_fn(claim).for_each(&work));
    }
}

fn wait_while(is_busy: impl Fn() -> bool) {
    for turn in (0usize..).take_while(|_| is_busy()) {
        if turn >= 200 * LOOKS {
            // Only this thread can ask the caller, and the helpers' own checks see the answer.
            _ = catch_unwind(interrupt::check);
            std::thread::sleep(Duration::from_micros(100));
        } else if turn % LOOKS == LOOKS - 1 {
            std::thread::yield_now();
        } else {
            std::hint::spin_loop();
        }
    }
}

/// Hands out each of a job's parts once.
pub struct Claims {
    parts: usize,
    interleaved: bool,
    /// For each member's run of parts, how many have been asked for.
    runs: Vec<Apart<AtomicUsize>>,
}

impl Claims {
    /// With one run, parts are handed out in order. With a run for each member, a part tends to go to the
    /// same one on every call, and so finds its memory in that one's cache. Runs lie end to end unless `interleaved`.
    pub fn new(parts: usize, runs: usize, interleaved: bool) -> Claims {
        Claims { parts, interleaved, runs: std::iter::repeat_with(Apart::default).take(runs).collect() }
    }

    pub fn reset(&mut self) {
        self.runs.iter_mut().for_each(|run| *run.0.get_mut() = 0);
    }

    /// The parts for a member: those of its own run, and then what is left of the others.
    pub fn of(&self, member: usize) -> impl Iterator<Item = usize> {
        let count = self.runs.len();
        (member..member + count).flat_map(move |run| {
            let run = run % count;
            let (first, step, end) = match self.interleaved {
                true => (run, count, self.parts),
                false => (self.parts * run / count, 1, self.parts * (run + 1) / count),
            };
            std::iter::from_fn(move || {
                Some(first + step * self.runs[run].0.fetch_add(1, Relaxed)).filter(|&part| part < end)
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn callers_that_compete_for_helpers_do_each_part_once() {
        let call = |members: usize| {
            for parts in 0..200 {
                let (claims, done) = (
                    Claims::new(parts, 1 + parts % members, parts > 100),
                    Vec::from_iter((0..parts).map(|_| AtomicUsize::new(0))),
                );
                Team { members, pool: 4 }
                    .run(&|member| claims.of(member).for_each(|part| _ = done[part].fetch_add(1, Relaxed)));
                assert!(done.into_iter().all(|count| count.into_inner() == 1));
            }
        };
        std::thread::scope(|scope| (1..=4).for_each(|members| _ = scope.spawn(move || call(members))));
    }

    #[test]
    fn a_panic_reaches_the_caller_whichever_thread_had_the_part() {
        for failing in 0..8 {
            assert!(
                catch_unwind(|| Team { members: 3, pool: 4 }.share(8, |part| assert_ne!(part, failing)))
                    .is_err()
            );
        }
    }
}

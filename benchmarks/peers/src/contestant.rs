//! Timing contestants in turns, and comparing their results.

use sparsegg::Tensor;

use crate::Result;
use crate::measure::{median, seconds};

const TURNS: usize = 5;
/// The largest difference between two results, as a share of the largest element.
const TOLERANCE: f64 = 1e-10;

/// One library's way to do a job.
pub struct Contestant<'a> {
    name: String,
    job: Box<dyn Job + 'a>,
}

/// Everyone who does one job.
pub struct Field<'a> {
    pub ours: Contestant<'a>,
    pub peers: Vec<Contestant<'a>>,
}

trait Job {
    fn call(&mut self) -> Result<()>;

    /// What the last call gave, as a matrix.
    fn result(&self) -> Result<Tensor<'static>>;
}

impl<S, C: FnMut(&mut S) -> Result<()>, R: Fn(&S) -> Result<Tensor<'static>>> Job for (S, C, R) {
    fn call(&mut self) -> Result<()> {
        self.1(&mut self.0)
    }

    fn result(&self) -> Result<Tensor<'static>> {
        self.2(&self.0)
    }
}

impl<'a> Contestant<'a> {
    /// One that writes into an output that it was given beforehand. Only `call` is timed.
    pub fn filling<S: 'a>(
        name: impl Into<String>,
        output: S,
        call: impl FnMut(&mut S) -> Result<()> + 'a,
        read: impl Fn(&S) -> Result<Tensor<'static>> + 'a,
    ) -> Contestant<'a> {
        Contestant { name: name.into(), job: Box::new((output, call, read)) }
    }

    /// One that allocates its output. Its time includes freeing the last.
    pub fn returning<S: 'a>(
        name: &str,
        mut call: impl FnMut() -> Result<S> + 'a,
        read: impl Fn(&S) -> Result<Tensor<'static>> + 'a,
    ) -> Contestant<'a> {
        let replace = move |last: &mut Option<S>| {
            drop(last.take());
            call().map(|output| *last = Some(output))
        };
        Contestant::filling(name, None, replace, move |last| read(last.as_ref().expect("it has been called")))
    }
}

/// The best peer, its median seconds and ours. It is an error if any two disagree.
pub fn race(Field { ours, mut peers }: Field) -> Result<(String, f64, f64)> {
    let ours_at = peers.len();
    peers.push(ours);
    let (mut all, mut times) = (peers, vec![Vec::new(); ours_at + 1]);
    all.iter_mut().try_for_each(|contestant| contestant.job.call())?;
    for _ in 0..TURNS {
        for (contestant, times) in all.iter_mut().zip(&mut times) {
            times.push(seconds(|| contestant.job.call().expect("its first call succeeded")));
        }
    }
    let reference = all[0].job.result()?;
    for contestant in &all[1..] {
        if !agree(&contestant.job.result()?, &reference)? {
            return Err(format!("{} and {} gave different results", contestant.name, all[0].name).into());
        }
    }
    let times: Vec<f64> = times.into_iter().map(median).collect();
    let best = (0..ours_at).min_by(|&a, &b| times[a].total_cmp(&times[b])).expect("there is a peer");
    Ok((all.swap_remove(best).name, times[best], times[ours_at]))
}

fn agree(got: &Tensor, wanted: &Tensor) -> Result<bool> {
    let program = "error = max[i,j](abs(G[i,j] - W[i,j])); size = max[i,j](abs(W[i,j]))";
    let found = sparsegg::evaluate(program, &[("G", got), ("W", wanted)])?;
    Ok(found["error"].item()?.to_f64() <= TOLERANCE * found["size"].item()?.to_f64())
}

//! Time and memory on large generated inputs, on one thread and on two.

use sparsegg::{Format, Options, Plan, Program, Tensor, generate};

use crate::seconds;

const PROGRAMS: [(&str, &str); 5] = [
    ("spmv", "y[i] = A[i,j] * x[j]"),
    ("spmm", "Y[i,k] = A[i,j] * U[j,k]"),
    ("sddmm", "S[i,j] = A[i,j] * U[i,k] * U[j,k]"),
    ("add", "S[i,j] = A[i,j] + B[i,j]"),
    ("row softmax", "z[i] = sum[j](where(A[i,j] != 0, exp(A[i,j] - x[i]), 0))"),
];
const ENTRIES_PER_ROW: usize = 20;

/// A line of the process's status in bytes, on Linux.
fn memory(key: &str) -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    Some(
        status
            .lines()
            .find_map(|line| line.strip_prefix(key))?
            .split_whitespace()
            .next()?
            .parse::<f64>()
            .ok()?
            * 1024.0,
    )
}

fn bytes(tensor: &Tensor) -> f64 {
    (tensor.values().as_bytes().len()
        + tensor.index_arrays().iter().map(|array| array.as_bytes().len()).sum::<usize>()) as f64
}

/// How many gigabytes a second so many threads can sum.
fn bandwidth(threads: usize) -> f64 {
    let words = vec![1u64; 1 << 26];
    let sum = || {
        std::thread::scope(|scope| {
            for part in words.chunks(words.len() / threads) {
                scope.spawn(move || std::hint::black_box(part.iter().sum::<u64>()));
            }
        })
    };
    size_of_val(&words[..]) as f64 / seconds(sum) * 1e-9
}

pub fn run() -> sparsegg::Result<()> {
    let [one, two] = [1, 2].map(bandwidth);
    println!("reading memory in order: {one:.0} GB/s on one thread, {two:.0} on two\n");
    println!(
        "{:14}{:>10}{:>12}{:>14}{:>14}{:>24}",
        "", "entries", "ns / entry", "two threads", "their GB/s", "peak over in + out"
    );
    for entries in [5_000_000, 50_000_000] {
        let n = entries / ENTRIES_PER_ROW;
        let [a, b] = [0, 1].map(|seed| generate::uniform(&[n, n], entries, &Format::csr(), seed));
        let all =
            [("A", a?), ("B", b?), ("x", generate::dense(&[n], 2)?), ("U", generate::dense(&[n, 16], 3)?)];
        for (name, text) in PROGRAMS {
            let program = Program::parse(text)?;
            let inputs: Vec<_> = all
                .iter()
                .filter(|input| program.inputs().any(|name| name == input.0))
                .map(|(name, tensor)| (*name, tensor))
                .collect();
            // This resets the high-water mark.
            _ = std::fs::write("/proc/self/clear_refs", "5");
            let before = memory("VmRSS:");
            let [one, two] =
                [1, 2].map(|threads| Plan::new(&program, &inputs, &Options::new().threads(threads)));
            let (one, two) = (one?, two?);
            let given: f64 = inputs.iter().map(|input| bytes(input.1)).sum();
            let made: f64 = two.run(&inputs)?.iter().map(|output| bytes(output.1)).sum();
            let peak = memory("VmHWM:")
                .zip(before)
                .map_or(f64::NAN, |(peak, before)| (given + peak - before) / (given + made));
            let [one, two] = [one, two].map(|plan| seconds(|| plan.run(&inputs)));
            println!(
                "{name:14}{entries:10}{:12.2}{:13.2}x{:14.1}{peak:23.2}x",
                one * 1e9 / entries as f64,
                one / two,
                (given + made) / two * 1e-9
            );
        }
    }
    Ok(())
}

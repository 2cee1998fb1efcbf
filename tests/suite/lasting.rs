//! Long-lived use: many plans, many threads, and work that is stopped.

use std::cell::Cell;

use sparsegg::{Blueprint, Error, Format, Options, Plan, Program, Result, Tensor, generate, interruptible};

const SPMV: &str = "y[i] = A[i,j] * x[j]";

fn identity(n: usize, format: &str) -> Tensor<'static> {
    let diagonal = Tensor::from_triplets([n, n], (0..n).map(|at| (at, at, 1.0))).unwrap();
    diagonal.convert(&Format::parse(format, 2).unwrap()).unwrap()
}

fn constant(n: usize, value: f64) -> Tensor<'static> {
    Tensor::dense(&[n], vec![value; n]).unwrap()
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod memory {
    use super::*;

    /// Each number has its own names and literal, and they cycle through extents, formats, structures and ways to call.
    fn use_a_new_plan(number: usize) {
        let ([a, x, y], n) = (["A", "x", "y"].map(|name| format!("{name}{number}")), 2 + number % 23);
        let value = match number % 3 {
            0 => format!("{a}[i,j] * {x}[j]"),
            1 => format!("max[j]({a}[i,j] * {a}[j,i] * {x}[j])"),
            _ => format!("{}{a}[i,i]{}", "abs(".repeat(number % 7), ")".repeat(number % 7)),
        };
        let text = format!("{y}[i] = {value} + {number} * {x}[i]");
        let (matrix, ones) =
            (identity(n, ["csr", "coo", "dense", "bsr(2,2)", "sell"][number % 5]), constant(n, 1.0));
        let inputs = [(&*a, &matrix), (&*x, &ones)];
        let outputs = match number % 4 {
            0 => sparsegg::evaluate(&text, &inputs),
            kind => {
                let options = Options::new().constant(&a).threads(kind).checked(kind == 2);
                Plan::new(&Program::parse(&text).unwrap(), &inputs, &options).unwrap().run(&inputs[1..])
            }
        };
        assert_eq!(outputs.unwrap()[&y].to_vec::<f64>().unwrap(), vec![number as f64 + 1.0; n], "{text}");
    }

    /// Makes plans and variants of one plan, and then puts the same things in every cache.
    fn churn(numbers: std::ops::Range<usize>, reused: &Plan) {
        let add_variant = |n| drop(reused.run(&[("x", &constant(n, 1.0))]).unwrap());
        for number in numbers {
            use_a_new_plan(number);
            if number.is_multiple_of(10) {
                add_variant(100 + number % 10_000);
            }
        }
        (1..=8).for_each(add_variant);
        for number in 0..128 {
            sparsegg::evaluate(&format!("y{number} = x"), &[("x", &Tensor::scalar(1.0))]).unwrap();
        }
    }

    /// The bytes allocated, the bytes resident, and the mappings, which include machine code.
    fn usage() -> [i64; 3] {
        let read = |file| std::fs::read_to_string(format!("/proc/self/{file}")).unwrap();
        // SAFETY: it only reads the allocator's counters.
        let heap = unsafe { libc::mallinfo2() };
        let status = read("status");
        let resident = status.split("RssAnon:").nth(1).unwrap().split_whitespace().next().unwrap();
        [heap.uordblks + heap.hblkhd, resident.parse::<usize>().unwrap() << 10, read("maps").lines().count()]
            .map(|count| count as i64)
    }

    /// `SPARSEGG_PLANS` sets the number of plans.
    #[test]
    fn stays_flat_over_many_plans() {
        if std::env::var_os("SPARSEGG_ALONE").is_none() {
            // Other tests would allocate too. Without caches per thread, the allocator's count is exact.
            let mut alone = std::process::Command::new(std::env::current_exe().unwrap());
            alone.args(["--exact", "--nocapture", std::thread::current().name().unwrap()]);
            alone.env("SPARSEGG_ALONE", "1").env("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0");
            return assert!(alone.status().unwrap().success());
        }
        let count = std::env::var("SPARSEGG_PLANS").map_or(200, |count| count.parse().unwrap());
        let program = Program::parse("s = sum[i](abs(x[i]))").unwrap();
        let reused = Plan::new(&program, &[("x", &constant(99, 1.0))], &Options::new()).unwrap();
        churn(0..60, &reused);
        let before = usage();
        churn(60..60 + count, &reused);
        let after = usage();
        let [allocated, resident, mappings] = [0, 1, 2].map(|kind| after[kind] - before[kind]);
        println!(
            "{count} plans added {allocated} allocated bytes, {resident} resident bytes and {mappings} mappings"
        );
        assert!(allocated < 16 << 10 && resident < 8 << 20 && mappings < 50);
    }
}

/// There are more shapes than a plan keeps variants for, so some are dropped while other threads run them.
#[test]
fn threads_share_a_plan_on_differing_inputs() {
    let inputs = [("A", &identity(1, "csr")), ("x", &constant(1, 0.0))];
    let plan = Plan::new(&Program::parse(SPMV).unwrap(), &inputs, &Options::new().checked(true)).unwrap();
    let call_often = |thread: usize| {
        for call in 0..60 {
            let (n, value) = (1 + (thread * 3 + call / 10) % 12, (thread * 100 + call) as f64);
            let outputs = plan.run(&[("A", &identity(n, "csr")), ("x", &constant(n, value))]).unwrap();
            assert_eq!(outputs["y"].to_vec::<f64>().unwrap(), vec![value; n]);
        }
    };
    std::thread::scope(|scope| (0..4).for_each(|thread| _ = scope.spawn(move || call_often(thread))));
    assert_eq!(plan.replans(), 8);
}

/// Stops a job at its first check, its second and so on, until it ends. Returns its result, and how often it stopped.
fn stopped_everywhere<T>(job: impl Fn() -> Result<T>) -> (T, usize) {
    for allowed in 0.. {
        let asked = Cell::new(0);
        match interruptible(|| asked.replace(asked.get() + 1) >= allowed, &job) {
            Ok(result) => {
                assert!(asked.get() <= allowed, "it went on after it was told to stop");
                return (result, allowed);
            }
            Err(error) => std::assert_matches!(error, Error::Interrupted),
        }
    }
    unreachable!("a job has only so many checks")
}

#[test]
fn conversions_can_be_stopped_at_any_point() {
    let source = generate::uniform(&[40, 40], 100, &Format::coo(2), 0).unwrap();
    for format in ["dense", "csc", "dcsc", "bsr(3,3)", "sell", "dia", "4:4", "[dense, loose_compressed]"] {
        let format = Format::parse(format, 2).unwrap();
        let (elements, stops) = stopped_everywhere(|| {
            let (ty, arrays, values) = source.convert(&format)?.into_parts();
            Tensor::from_parts(ty.shape(), &format, arrays, values, 0)?.to_vec::<f64>()
        });
        assert!(stops > 1 && elements == source.to_vec::<f64>().unwrap(), "{format}");
    }
}

#[test]
fn a_plan_is_whole_after_it_was_stopped_at_any_point() {
    let (a, x) = (identity(5, "coo"), constant(5, 2.0));
    let options = Options::new().format("A", Format::csc()).format("y", Format::csf(1));
    let plan = Plan::new(&Program::parse(SPMV).unwrap(), &[("A", &a), ("x", &x)], &options).unwrap();
    let (outputs, stops) = stopped_everywhere(|| plan.run(&[("A", &a), ("x", &x)]));
    assert!(stops > 0 && outputs["y"].to_vec::<f64>().unwrap() == [2.0; 5]);
}

/// A search that was cut short must not pass for the best plan, which a cache would keep.
#[test]
fn planning_can_be_stopped_at_any_point() {
    let (a, x, program) = (identity(5, "csr"), constant(5, 2.0), Program::parse(SPMV).unwrap());
    let steps =
        || Ok(Blueprint::for_tensors(&program, &[("A", &a), ("x", &x)], &Options::new())?.to_string());
    let (chosen, stops) = stopped_everywhere(steps);
    assert!(stops > 3 && chosen == steps().unwrap());
}

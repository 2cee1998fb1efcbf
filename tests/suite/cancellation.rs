//! Interruption of planning and of long steps. Each test stops after a number of polls, never after a time.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;
use std::time::Duration;

use itertools::Itertools;
use sparsegg::explore::Exploration;
use sparsegg::{Error, Format, Options, Plan, Program, Result, Tensor, generate, interruptible};

/// It only ends a hang.
const TIMEOUT: Duration = Duration::from_secs(300);

fn run_with_timeout(test: impl FnOnce() + Send + 'static) {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        test();
        sender.send(())
    });
    receiver.recv_timeout(TIMEOUT).expect("the test failed or hung");
}

fn stop_after<T>(poll_count: usize, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let polls = Cell::new(0);
    interruptible(|| polls.replace(polls.get() + 1) >= poll_count, work)
}

fn count_polls<T>(work: impl FnOnce() -> Result<T>) -> (usize, T) {
    let polls = Cell::new(0);
    let result = interruptible(|| polls.replace(polls.get() + 1) == usize::MAX, work).unwrap();
    (polls.get(), result)
}

fn build_plan(program: &str, inputs: &[(&str, &Tensor)], options: &Options) -> Plan {
    Plan::new(&Program::parse(program).unwrap(), inputs, options).unwrap()
}

/// A three-term recurrence, so that the number of paths from the output to the inputs is exponential.
fn format_recurrence(step_count: usize) -> String {
    let format_step = |k: usize| {
        let next = k + 1;
        format!(
            "w{k}[i] = A[i,j] * u{k}[j]; c{k} = sum[i](w{k}[i] * u{k}[i]) / sum[i](v{k}[i]^2)\n\
             v{next}[i] = v{k}[i] - c{k} * w{k}[i]; u{next}[i] = v{next}[i] + c{k} * u{k}[i]\n"
        )
    };
    format!("{}output u{step_count}", (0..step_count).map(format_step).join(""))
}

#[test]
fn extraction_of_a_deep_program_stops_at_any_depth() {
    run_with_timeout(|| {
        let (a, x) = (generate::stencil(&[50]).unwrap(), generate::dense(&[50], 1).unwrap());
        let (program, inputs) =
            (Program::parse(&format_recurrence(20)).unwrap(), [("A", &a), ("u0", &x), ("v0", &x)]);
        // Unlike `Plan::new`, it extracts on this thread, so the polls are the extractor's own.
        let mut exploration = Exploration::for_tensors(&program, &inputs, &Options::new()).unwrap();
        exploration.step();
        for poll_count in [0, 20, 60, 120, 240] {
            let choose = || exploration.choose().map(drop);
            std::assert_matches!(stop_after(poll_count, choose), Err(Error::Interrupted), "{poll_count}");
        }
    });
}

#[test]
fn an_interrupted_call_caches_no_plan() {
    let (a, x) = (generate::stencil(&[50]).unwrap(), generate::dense(&[50], 1).unwrap());
    let (program, inputs) = ("y[i] = A[i,j] * A[j,k] * x[k] + x[i]", [("A", &a), ("x", &x)]);
    let options = Options::new().calls(1);
    let plan = |stop| stop_after(stop, || sparsegg::cached_plan(program, &inputs, &options));
    let (stop, cached) = (0..)
        .find_map(|stop| match plan(stop) {
            Err(Error::Interrupted) => None,
            other => Some((stop, other.unwrap())),
        })
        .unwrap();
    assert!(stop > 10, "{stop}");
    assert_eq!(cached.to_string(), build_plan(program, &inputs, &options).to_string());
}

/// A `csr` matrix whose first `full_rows` rows are full, and whose others are empty.
fn build_full_rows(shape: [usize; 2], full_rows: usize) -> Tensor<'static> {
    let positions = (0..=shape[0]).map(|row| row.min(full_rows) * shape[1]).collect_vec();
    let columns = (0..full_rows).flat_map(|_| 0..shape[1]).collect_vec();
    Tensor::csr(shape, positions, columns, vec![0.5; full_rows * shape[1]]).unwrap()
}

#[test]
fn a_long_row_stops_whatever_its_loops() {
    run_with_timeout(|| {
        let (a, b) = (build_full_rows([2, 100_000], 2), build_full_rows([2, 100_000], 1));
        for program in [
            "y[i] = sum[j,k](A[i,j] * A[i,k] * abs(A[i,j] * j - k))",
            "y[i] = sum[j](A[i,j] * max[k](abs(A[i,k] * j + B[i,k]) * (A[i,k] + B[i,k])))",
            "y[i] = sum[j,k:1000000000](abs(A[i,j] * k - 1))",
            "y[i] = sum[k:1000000000000000](abs(k - A[i,0]))",
            "y[i] = sum[k:1000000000000000](where(k > i, abs(k - A[i,0]), 0))",
            "Y[i,j] = A[i,j] * B[i,j] * sum[k:1000000000](abs(A[i,j] - k))",
            "s = sum[i,j:999999,k:999999](abs(abs(A[i,0] - j) - k))",
        ] {
            let parsed = Program::parse(program).unwrap();
            let inputs = [("A", &a), ("B", &b)]
                .into_iter()
                .filter(|input| parsed.inputs().contains(&input.0))
                .collect_vec();
            for threads in [1, 3] {
                let plan = build_plan(program, &inputs, &Options::new().threads(threads));
                std::assert_matches!(
                    stop_after(20, || plan.run(&inputs)),
                    Err(Error::Interrupted),
                    "{program}"
                );
            }
        }
    });
}

#[test]
fn a_plan_for_short_rows_stops_on_a_long_one() {
    run_with_timeout(|| {
        let program = "y[i] = sum[j,k,l](A[i,j] * A[i,k] * A[i,l] * abs(abs(A[i,j] * j - k) - l))";
        let short_rows = generate::uniform(&[20_000, 20_000], 20_000, &Format::csr(), 1).unwrap();
        let plan = build_plan(program, &[("A", &short_rows)], &Options::new().threads(1));
        let expected = plan.run(&[("A", &short_rows)]).unwrap()["y"].to_vec::<f64>().unwrap();
        let long_row = build_full_rows([20_000, 20_000], 1);
        let run_long_row = || plan.run(&[("A", &long_row)]);
        std::assert_matches!(stop_after(20, run_long_row), Err(Error::Interrupted));

        let polls = Cell::new(0);
        let panic_later = || polls.replace(polls.get() + 1) == 20 && std::panic::resume_unwind(Box::new(7));
        let payload =
            catch_unwind(AssertUnwindSafe(|| interruptible(panic_later, run_long_row))).unwrap_err();
        assert_eq!((payload.downcast_ref(), plan.replans()), (Some(&7), 0));
        assert_eq!(plan.run(&[("A", &short_rows)]).unwrap()["y"].to_vec::<f64>().unwrap(), expected);
    });
}

#[test]
fn a_loop_that_is_split_into_chunks_visits_each_index_once() {
    let x = Tensor::dense(&[3], vec![0i64, 1, 2]).unwrap();
    let program = "y[i] = sum[k:40000003](where(k > i, abs(k + x[i]), 0))";
    let plan = build_plan(program, &[("x", &x)], &Options::new().threads(1));
    let (poll_count, outputs) = count_polls(|| plan.run(&[("x", &x)]));
    let last = 40_000_002i64;
    let expected = [0, 1, 2].map(|i| (last * (last + 1) - i * (i + 1)) / 2 + i * (last - i));
    assert_eq!(outputs["y"].to_vec::<i64>().unwrap(), expected);
    assert!(poll_count > 30, "{poll_count}");
}

#[test]
fn library_kernels_stop_within_one_row() {
    let (side, width) = (2100, 2100);
    let fill =
        |shape: &[usize], value: f32| Tensor::dense(shape, vec![value; shape.iter().product()]).unwrap();
    let (rows, square, factor) = (fill(&[9, side], 2.0), fill(&[side, width], 0.5), fill(&[30, width], 0.5));
    let slice = fill(&[1, 30, 30], 2.0).convert(&Format::csf(3)).unwrap();
    for (kernel, program, inputs, expected) in [
        ("gemm", "Y[i,k] = A[i,j] * B[j,k]", [("A", &rows), ("B", &square)], side as f32),
        ("mttkrp", "Y[i,r] = A[i,j,k] * B[j,r] * B[k,r]", [("A", &slice), ("B", &factor)], 450.0),
    ] {
        let plan = build_plan(
            program,
            &inputs,
            &Options::new().threads(1).format("Y", "dense".parse::<sparsegg::FormatSpec>().unwrap()),
        );
        assert!(plan.blueprint().summary().steps.iter().any(|step| step.kernel == kernel), "{plan}");
        let (poll_count, outputs) = count_polls(|| plan.run(&inputs));
        assert!(outputs["Y"].to_vec::<f32>().unwrap().iter().all(|&value| value == expected));
        assert!(poll_count >= 3, "{poll_count} polls in\n{plan}");
        std::assert_matches!(stop_after(2, || plan.run(&inputs)), Err(Error::Interrupted));
    }
}

#[test]
fn a_chain_of_short_stages_stops() {
    let (a, x) = (generate::stencil(&[50]).unwrap(), generate::dense(&[50], 1).unwrap());
    let program = (0..40).map(|k| format!("x{}[i] = tanh(sum[j](A[i,j] * x{k}[j]))", k + 1)).join("\n");
    let inputs = [("A", &a), ("x0", &x)];
    let plan = build_plan(&program, &inputs, &Options::new());
    std::assert_matches!(stop_after(1, || plan.run(&inputs)), Err(Error::Interrupted));
}

use itertools::Itertools;

use super::*;
use crate::GradientRequest;

fn nested(open: &str, depth: usize) -> String {
    format!("s = {}alpha{}", open.repeat(depth), ")".repeat(depth))
}

#[test]
fn long_chains_are_not_nesting() {
    assert_eq!(floats(&format!("s = alpha{}", " - 1 + x[1]".repeat(10_000))), [10_000.5]);
    assert_eq!(floats(&format!("s = x[2]{}", " / x[1] * 2".repeat(1000))), [3.0]);
    assert_eq!(floats(&format!("s = x[0]{}", " and x[1]".repeat(1000))), [1.0]);
}

#[test]
fn nesting_up_to_the_limit_fits_a_small_stack() {
    assert_eq!(floats(&nested("abs(", 199)), [0.5]);
    assert_eq!(floats(&nested("sum[k:1](", 127)), [0.5]);
    assert_eq!(floats(&nested("1 + alpha * (", 64)), [2.0]);
    let request = GradientRequest { by: vec!["alpha".to_owned()], ..Default::default() };
    assert!(Program::parse(&nested("sin(", 190)).unwrap().gradient(&request).is_ok());
}

#[test]
fn each_limit_is_enforced() {
    let indices = |count: usize| (0..count).map(|number| format!("i{number}:1")).join(",");
    let deep_on_the_left =
        |step: &str, depth| format!("s = {}alpha{}", "(".repeat(depth), step.repeat(depth));
    for (text, cause) in [
        (nested("(", 100_000), "200 levels"),
        (format!("s = {}1", "-".repeat(100_000)), "200 levels"),
        (format!("s = 2{}", "^2".repeat(100_000)), "200 levels"),
        (deep_on_the_left("^2 * 2 + 1 < 2 and 1 or 1)", 190), "200 levels"),
        (deep_on_the_left(&format!("{})", " + alpha".repeat(31)), 190), "512 operations"),
        (format!("s = 1{}", "+1".repeat(200_000)), "200000 operands"),
        ((0..10_001).map(|number| format!("s{number} = 1")).join(";"), "10000 statements"),
        (format!("{} = 1", "y".repeat(257)), "256 bytes in a name"),
        (format!("y = {}x", "1".repeat(100_000)), "is not a number"),
        (" ".repeat(5 << 20), "4194304 bytes"),
        (format!("s = sum[{}](1)", indices(129)), "128 indices"),
        (format!("s = 0{}", " + pad(x[5])".repeat(129)), "128 indices"),
        (format!("y[{}] = 1", indices(33)), "32 axes"),
        ("y[i] = x[4611686018427387904 * 2 * i]".to_owned(), "64 bits"),
        ("y[i:3] = pad(x[4611686018427387904 * i])".to_owned(), "64 bits"),
        ("y[i] = concat[i]([p:9223372036854775807](1), 1)".to_owned(), "64 bits"),
    ] {
        let message = refusal(&text);
        assert!(message.contains(cause) && message.len() < 900, "{message}");
    }
    assert!(check(&format!("y[{}] = 1", indices(32))).is_ok());
}

#[test]
fn a_gradient_that_would_be_huge_is_refused() {
    let request = GradientRequest { by: vec!["alpha".to_owned()], ..Default::default() };
    for text in [nested("sign(", 100), format!("s = 1{}", " * alpha".repeat(5000))] {
        let error = Program::parse(&text).unwrap().gradient(&request).unwrap_err();
        assert!(error.to_string().contains("operands in a gradient"));
    }
}

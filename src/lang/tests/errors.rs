use insta::assert_snapshot;

use super::*;
use crate::GradientRequest;

#[test]
fn characters_and_numbers() {
    assert_snapshot!(refusal("y[i] = x[i] & z[i]"), @r"
    unexpected character '&'
     --> 1:13
    1 | y[i] = x[i] & z[i]
      |             ^
    help: the logical operators are `and`, `or` and `not`
    ");
    assert_snapshot!(refusal("y[i] = 2x[i]"), @r"
    `2x` is not a number
     --> 1:8
    1 | y[i] = 2x[i]
      |        ^^
    help: numbers look like `2`, `0.5`, `1e-3` or `2j`, and a product needs its `*`
    ");
    assert_snapshot!(refusal("y[i] = exp(x[i]\nw = 1"), @r"
    this `(` is never closed
     --> 1:11
    1 | y[i] = exp(x[i]
      |           ^
    help: add a `)`
    ");
}

#[test]
fn grammar() {
    assert_snapshot!(refusal("y[i] = x[i] +\n  z[i]"), @r"
    expected a value, found the end of the line
     --> 1:14
    1 | y[i] = x[i] +
      |              ^
    help: to continue a statement on the next line, break it inside brackets
    ");
    assert_snapshot!(refusal("y[i] = x[1:3]"), @r"
    expected a subscript, found an extent
     --> 1:12
    1 | y[i] = x[1:3]
      |            ^
    help: slice with an offset and a declared extent on the left or in a reduction, as in `y[i:5] = x[i+2]`
    ");
    assert_snapshot!(refusal("y[i] = 0 < x[i] < 1"), @r"
    comparisons do not chain
     --> 1:17
    1 | y[i] = 0 < x[i] < 1
      |                 ^
    help: write `a < b and b < c`
    ");
    assert_snapshot!(refusal("# nothing"), @r"
    the program has no statements
     --> 1:1
    1 | # nothing
      | ^
    help: write one, such as `y[i] = A[i,j] * x[j]`
    ");
}

#[test]
fn calls() {
    assert_snapshot!(refusal("y[i] = sqr(x[i])"), @r"
    there is no function `sqr`
     --> 1:8
    1 | y[i] = sqr(x[i])
      |        ^^^
    help: did you mean `sqrt`?
    ");
    assert_snapshot!(refusal("y[i] = A(i)"), @r"
    there is no function `A`
     --> 1:8
    1 | y[i] = A(i)
      |        ^
    help: subscripts go in square brackets, as in `A[i,j]`
    ");
    assert_snapshot!(refusal("s = summ[i](x[i])"), @r"
    there is no reduction `summ`
     --> 1:5
    1 | s = summ[i](x[i])
      |     ^^^^
    help: did you mean `sum`?
    ");
    assert_snapshot!(refusal("s = max(x[i])"), @r"
    wrong arguments for `max`
     --> 1:5
    1 | s = max(x[i])
      |     ^^^
    help: write `max(a, b)` or `max[j](…)`
    ");
    assert_snapshot!(refusal("s = sum[i,i](x[i])"), @r"
    `i` is listed twice
     --> 1:11
    1 | s = sum[i,i](x[i])
      |         ^ ^
    help: remove one
    ");
}

#[test]
fn subscripts() {
    assert_snapshot!(refusal("y[i] = x[i*i]"), @r"
    a subscript must be affine in the indices
     --> 1:10
    1 | y[i] = x[i*i]
      |          ^^^
    help: use indices, whole numbers and sizes, as in `2*i + k - 1`
    ");
    assert_snapshot!(refusal("y[i:0.5] = 1"), @r"
    an extent must be a constant whole number
     --> 1:5
    1 | y[i:0.5] = 1
      |     ^^^
    help: use whole numbers and sizes, with `+ - * /`, `min` and `max`
    ");
    assert_snapshot!(refusal("y[i] = x[i-1]"), @r"
    this subscript reaches -1, outside an axis of `x` of length 3
     --> 1:10
    1 | y[i] = x[i-1]
      |          ^^^
    help: shift it or declare a smaller extent; `pad(…)` reads zeros outside a tensor
    ");
    assert_snapshot!(refusal("y[i:1-2] = 1"), @r"
    this extent is -1
     --> 1:5
    1 | y[i:1-2] = 1
      |     ^^^
    help: an extent cannot be negative
    ");
    assert_snapshot!(refusal("y[i:1/0] = 1"), @r"
    this extent divides by zero
     --> 1:7
    1 | y[i:1/0] = 1
      |       ^
    help: check the sizes that it uses
    ");
    assert_snapshot!(refusal("y[i] = x[i+99999999999999999999]"), @r"
    this index arithmetic does not fit in 64 bits
     --> 1:12
    1 | y[i] = x[i+99999999999999999999]
      |            ^^^^^^^^^^^^^^^^^^^^
    help: use smaller numbers
    ");
}

#[test]
fn names() {
    assert_snapshot!(refusal("s = 1\ns = 2"), @r"
    `s` is assigned twice
     --> 2:1
    1 | s = 1
      | ^
    2 | s = 2
      | ^
    help: give the second value another name
    ");
    assert_snapshot!(refusal("x[i] = 2 * x[i]"), @r"
    `x` is used before it is assigned
     --> 1:12
    1 | x[i] = 2 * x[i]
      | ^          ^
    help: assign it earlier, or give the input and the result different names
    ");
    assert_snapshot!(refusal("total = 1\noutput totl"), @r"
    output `totl` is never assigned
     --> 2:8
    2 | output totl
      |        ^^^^
    help: did you mean `total`?
    ");
    assert_snapshot!(refusal("s = x[i] * x"), @r"
    `x` has 1 subscript in one place but 0 in another
     --> 1:12
    1 | s = x[i] * x
      |     ^      ^
    help: give it one subscript per axis everywhere
    ");
    assert_snapshot!(refusal("t[i] = x[i]; s = stored(t[i])"), @r"
    `t` is computed, so it has no stored pattern
     --> 1:25
    1 | t[i] = x[i]; s = stored(t[i])
      |                         ^
    help: compare it with a value, as in `t[i,j] != 0`
    ");
    assert_snapshot!(refusal("alpha = 2; s = alpah"), @r"
    no value was given for input `alpah`
     --> 1:16
    1 | alpha = 2; s = alpah
      |                ^^^^^
    help: did you mean `alpha`?
    ");
    assert_snapshot!(refusal("y[i] = weights[i]"), @r"
    no value was given for input `weights`
     --> 1:8
    1 | y[i] = weights[i]
      |        ^^^^^^^
    help: pass one, or assign the name in an earlier statement
    ");
}

#[test]
fn implicit_sums() {
    assert_snapshot!(refusal("s = abs(x[i])"), @r"
    the sum over `i` has two readings
     --> 1:9
    1 | s = abs(x[i])
      |         ^^^^
    help: write `sum[i](abs(x[i]))` or `abs(sum[i](x[i]))`
    ");
    assert_snapshot!(refusal("y[i] = 2 * (A[i,j] * x[j] + z[i])"), @r"
    the sum over `j` has two readings
     --> 1:13
    1 | y[i] = 2 * (A[i,j] * x[j] + z[i])
      |             ^^^^^^^^^^^^^
    help: write `sum[j](2 * (A[i,j] * x[j] + z[i]))` or `2 * (sum[j](A[i,j] * x[j]) + z[i])`
    ");
    assert_snapshot!(refusal("s = 1 / A[i,j]"), @r"
    the sum over `i,j` has two readings
     --> 1:9
    1 | s = 1 / A[i,j]
      |         ^^^^^^
    help: write `sum[i,j](1 / A[i,j])` or `1 / sum[i,j](A[i,j])`
    ");
}

#[test]
fn shapes() {
    assert_snapshot!(refusal("y[i] = A[i,j] * z[j]"), @r"
    index `j` has size 3 in `A` but 2 in `z`
     --> 1:19
    1 | y[i] = A[i,j] * z[j]
      |            ^      ^
    help: check the order of the subscripts, or declare an extent (`j:2`) to use a part of an axis
    ");
    assert_snapshot!(refusal("y[i] = A[i]"), @r"
    `A` has shape [2, 3] but 1 subscript
     --> 1:8
    1 | y[i] = A[i]
      |        ^
    help: give it one subscript per axis
    ");
    assert_snapshot!(refusal("s = size(A, 2)"), @r"
    `A` has shape [2, 3], so it has no axis 2
     --> 1:10
    1 | s = size(A, 2)
      |          ^
    help: axes count from 0
    ");
    assert_snapshot!(refusal("s = size(x)"), @r"
    `x` is not an index of this statement
     --> 1:10
    1 | s = size(x)
      |          ^
    help: for the length of an axis, write `size(A, 0)`
    ");
    assert_snapshot!(refusal("s = x[i] + z[i] + size(i)"), @r"
    several indices here are called `i`
     --> 1:24
    1 | s = x[i] + z[i] + size(i)
      |                        ^
    help: rename one, or ask for its size inside its brackets
    ");
    assert_snapshot!(refusal("y[i,k] = x[i]"), @r"
    nothing fixes the size of index `k`
     --> 1:5
    1 | y[i,k] = x[i]
      |     ^
    help: subscript a tensor with it, or declare it, as in `k:10`
    ");
}

#[test]
fn types() {
    assert_snapshot!(refusal("y[i] = v_i8[i] + 300"), @r"
    300 does not fit in i8
     --> 1:18
    1 | y[i] = v_i8[i] + 300
      |                  ^^^
    help: cast the other operand to a wider type, or write `300.0`
    ");
    assert_snapshot!(refusal("s = max[i](v_c64[i])"), @r"
    `max` is not defined for complex numbers
     --> 1:5
    1 | s = max[i](v_c64[i])
      |     ^^^^^^^^^^^^^^^^
    help: apply it to `abs(…)`, `real(…)` or `imag(…)`
    ");
    assert_snapshot!(refusal("y[i] = -v_bool[i]"), @r"
    `-` is not defined for bool
     --> 1:8
    1 | y[i] = -v_bool[i]
      |        ^^^^^^^^^^
    help: use `not` or `!=`, or cast with `i64(…)`
    ");
    assert_snapshot!(refusal("y[i] = v_i32[i]^-1"), @r"
    an integer has no negative powers
     --> 1:8
    1 | y[i] = v_i32[i]^-1
      |        ^^^^^^^^^^^
    help: cast the base, as in `f64(…)`
    ");
    assert_snapshot!(refusal("y[i] like v_i8 = z[i]"), @r"
    `v_i8` has type i8, which cannot hold this f64 value
     --> 1:11
    1 | y[i] like v_i8 = z[i]
      |           ^^^^
    help: give `v_i8` a floating-point type, or cast the value
    ");
}

#[test]
fn a_long_line_is_cut() {
    assert_snapshot!(refusal(&format!("s = {}1", "-".repeat(400))), @r"
    more than 200 levels of nesting
     --> 1:206
    1 | …----------------------------------------------------------------------------------------------------------------------…
      |                                                             ^
    help: give a part of it a statement of its own
    ");
}

#[test]
fn gradient_requests() {
    let refusal = |by: &[&str]| {
        let request =
            GradientRequest { by: by.iter().map(|&name| name.to_owned()).collect(), ..Default::default() };
        Program::parse("s = weights[i]").unwrap().gradient(&request).unwrap_err()
    };
    assert_snapshot!(refusal(&["weight"]), @r"
    the program reads no input `weight`
    help: did you mean `weights`?
    ");
    assert_snapshot!(refusal(&[]), @r"
    there is nothing to differentiate by
    help: name at least one input
    ");
}

#[test]
fn every_kind_of_enclosure_is_ambiguous() {
    for value in
        ["x[i]^2", "2^x[i]", "x[i] > 0", "f32(x[i])", "(x[i] + 1)", "max[j](A[i,j])", "sum[j](A[i,j] + x[j])"]
    {
        assert!(refusal(&format!("s = {value}")).contains("two readings"), "{value}");
    }
}

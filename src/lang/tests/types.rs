use super::*;
use crate::GradientRequest;

fn type_of(value: &str) -> &'static str {
    run(&format!("y[i:2] = {value}")).dtype.name()
}

#[test]
fn pairs_promote_as_in_numpy() {
    // `numpy.result_type` of each pair.
    let table = "
        bool i8   i16  i32  i64  f16  f32  f64  c64  c128
        i8   i8   i16  i32  i64  f16  f32  f64  c64  c128
        i16  i16  i16  i32  i64  f32  f32  f64  c64  c128
        i32  i32  i32  i32  i64  f64  f64  f64  c128 c128
        i64  i64  i64  i64  i64  f64  f64  f64  c128 c128
        f16  f16  f32  f64  f64  f16  f32  f64  c64  c128
        f32  f32  f32  f64  f64  f32  f32  f64  c64  c128
        f64  f64  f64  f64  f64  f64  f64  f64  c128 c128
        c64  c64  c64  c128 c128 c64  c64  c128 c64  c128
        c128 c128 c128 c128 c128 c128 c128 c128 c128 c128";
    let rows: Vec<Vec<&str>> = table.trim().lines().map(|row| row.split_whitespace().collect()).collect();
    for row in &rows {
        for (other, expected) in rows[0].iter().zip(row) {
            assert_eq!(type_of(&format!("v_{}[i] * v_{other}[i]", row[0])), *expected, "{} {other}", row[0]);
        }
    }
}

#[test]
fn weak_values_and_operations() {
    for (value, expected) in [
        ("v_f16[i] + v_bf16[i]", "f32"),
        ("v_i8[i] + v_bf16[i]", "bf16"),
        ("v_i8[i] * 2 * count", "i8"),
        ("v_i8[i] * 0.5", "f64"),
        ("v_i8[i] + i", "i64"),
        ("v_i8[i] / v_i8[i]", "f64"),
        ("v_i8[i] < 1000", "bool"),
        ("v_bool[i] + 1", "i64"),
        ("v_bool[i]^v_bool[i]", "i8"),
        ("v_f32[i] * alpha / sqrt(size(i)) + i / 2", "f32"),
        ("v_f32[i] * where(x[0], 1, 0.5)", "f32"),
        ("v_f32[i] * f64(2)", "f64"),
        ("v_f16[i] * 2j", "c64"),
        ("v_i8[i] * 2j", "c128"),
        ("abs(v_c64[i])", "f32"),
        ("sqrt(v_i8[i])", "f16"),
        ("exp(v_i16[i])", "f32"),
        ("floor(v_i32[i])", "i32"),
        ("sum[j](v_bool[j])", "i64"),
        ("sum[j](v_i8[j])", "i64"),
        ("v_i32[j] * v_i16[i]", "i64"),
        ("prod[j](v_i16[j])", "i64"),
        ("sum[j](i8(x[j]))", "i64"),
        ("where(sum[j](x[j]) > 0, v_i8[i], 0)", "i64"),
        ("max[j](v_i8[j] * v_i8[i])", "i8"),
        ("i16(sum[j](v_i8[j]))", "i16"),
        ("sum[j](v_i8[j] * v_i8[j] * v_f32[j])", "f32"),
        ("sum[j](v_i32[j] * v_f32[j])", "f64"),
        ("sum[j](v_i8[j]) * v_f32[i]", "f64"),
        ("sum[j](sqrt(v_i8[j]))", "f64"),
        ("wide(v_i8[i])", "i64"),
        ("prod[j](v_bool[j])", "bool"),
        ("select(i, pad(v_bool[i-1]))", "bool"),
        ("concat[i](v_f16[0], 1)", "f16"),
    ] {
        assert_eq!(type_of(value), expected, "{value}");
    }
    assert_eq!(run("half = alpha / 2; y[i] = half * v_f32[i]").dtype, DType::F32);
    assert_eq!(run("y[i] like v_f16 = v_c128[i]").dtype, DType::F16);
}

#[test]
fn integers_wrap_in_the_type_reached_so_far() {
    assert_eq!(floats("y[i] = v_i8[i] * 100 * 1.0"), [100.0, -56.0]);
    assert_eq!(floats("y[i] = v_bool[i] + v_bool[i] + 1"), [2.0, 2.0]);
    assert_eq!(floats("y[i] = v_i8[i] < count * 100"), [1.0, 1.0]);
}

#[test]
fn statements_with_sums_widen_integers() {
    for (text, expected) in [
        ("s = v_i8[j] * 100", 300.0),
        ("s = v_i8[j] * 1000 * v_f32[j]", 5000.0),
        ("s = prod[j](v_i8[j] * 100)", 20000.0),
        ("s = sum[j](v_i8[j] * 100 > 0)", 2.0),
        ("s = sum[j:3](pad(v_i8[j-1]) * 100)", 300.0),
        ("s = sum[j](concat[j](v_i8[j], v_i8[j]) * 100)", 600.0),
        ("s = sum[j](v_i8[j]) + v_i8[1] * 100", 203.0),
        ("s = sum[j](i8(v_i8[j] * 100))", 44.0),
        ("s = sum[j](narrow(v_i8[j]) * 100)", 44.0),
        ("t[j] = v_i8[j] * 100; s = t[j]", 44.0),
        ("s = wide(v_i8[1]) * 100", 200.0),
    ] {
        assert_eq!(floats(text), [expected], "{text}");
    }
    assert_eq!(floats("y[i] like v_i8 = v_i8[i] * v_i8[j] * 50"), [-106.0, 44.0]);
}

/// A cast of a named result is in a statement of its own, so the checker does not move it.
#[test]
fn moving_a_cast_into_a_sum_preserves_its_value() {
    let operands = "a[j:7] = i8(j * 73 - 128); b[j:7] = i16(j * 9001 - 32768); c[j:7] = i8(3 - j)";
    for body in [
        "a[j] * b[j] - 1000 * -a[j]",
        "a[j]^3 + a[j]^300 + a[j]^c[j] + (a[j] * b[j])^c[j]",
        "abs(a[j]) + abs(b[j]) + abs(a[j] - c[j])",
        "max(a[j], c[j]) + min(a[j], b[j]) + max(a[j] * a[j], 5) + relu(b[j]) + sign(b[j])",
        "where(abs(a[j]) > 127, b[j], j) + (max(a[j], 200) > b[j])",
        "i32(b[j] * 1e3) + i16(a[j] * b[j]) + max[k](b[k]) + min[k](a[k]) + max[k:0](a[k])",
        "prod[k:3](a[k+1] + b[j])",
    ] {
        for dtype in ["i8", "i16", "i32", "f64"] {
            let actual = run(&format!("{operands}; s = {dtype}(sum[j]({body}))"));
            let expected = run(&format!("{operands}; t = sum[j]({body}); s = {dtype}(t)"));
            assert_eq!(actual.values(), expected.values(), "{dtype}: {body}");
        }
    }
}

#[test]
fn widening_is_removed_where_it_has_no_effect() {
    for text in [
        "y[i] = i8(sum[j](v_i8[i] * v_i8[j] - 3 * v_i8[j]^2 + abs(v_i8[j]) + max(v_i8[j], 1)))",
        "y[i] like v_i16 = where(v_i8[j] != 0, v_i16[i], -v_i16[j])",
        "s = i32(prod[j](pad(v_i32[j+1]) + v_bool[j]))",
        "s = v_i8[j] * v_f32[j] * (v_i16[j] > 1)",
    ] {
        let value = format!("{:?}", check(text).unwrap().statements[0].value);
        assert!(!value.contains("Cast(I64)"), "{text}: {value}");
    }
}

#[test]
fn gradients_keep_the_width_of_integer_arithmetic() {
    for (text, expected) in [
        ("s = v_i8[j] * 100 * z[j]", [100.0, 200.0]),
        ("s = z[j] * max(v_i8[j], 1000)", [1000.0, 1000.0]),
        ("s = sum[j](where(v_i8[j] * 100 > 0, z[j], 0))", [1.0, 1.0]),
        ("y[i,j] = v_i8[i] * 100 * z[j]; s = y[i,j]", [44.0, 44.0]),
    ] {
        let request = GradientRequest { by: vec!["z".into()], ..Default::default() };
        let gradient = Program::parse(text).unwrap().gradient(&request).unwrap();
        assert_eq!(floats(&gradient.program.to_string()), expected, "{text}");
    }
}

#[test]
fn literals_do_not_wrap() {
    assert_eq!(floats("s = x[0] * 10^20 * 2^-2"), [2.5e19]);
    assert_eq!(floats("s = x[0] * 2^200"), [2_f64.powi(200)]);
    assert_eq!(run("s = -9223372036854775808").values()[0].to_i64(), i64::MIN);
    for text in ["s = 2^63", "s = i8(300)", "s = v_i8[0] * where(x[0], 128, 0)", "n = 200; s = v_i8[0] + n"] {
        assert!(refusal(text).contains("does not fit"), "{text}");
    }
}

#[test]
fn halves_round_only_at_casts_and_results() {
    assert_eq!(floats("s = v_f16[0] + 2048 - 2048"), [1.0]);
    assert_eq!(floats("s = f16(v_f16[0] + 2048) - 2048"), [0.0]);
    assert_eq!(floats("t = v_f16[0] + 2048; s = t - 2048"), [0.0]);
    assert_eq!(floats("s = sum[k:4096](v_f16[0])"), [4096.0]);
    assert_eq!(floats("s = f16(v_f16[0] / 10) == 0.1"), [1.0]);
}

use super::*;
use crate::element::{Op, Reduction};
use crate::lang::checked::Expr;

#[track_caller]
fn gives(text: &str, shape: &[usize], values: &[i32]) {
    assert_eq!(run(text).shape, shape, "{text}");
    assert_eq!(floats(text), values.iter().map(|&value| f64::from(value)).collect::<Vec<_>>(), "{text}");
}

#[test]
fn precedence() {
    gives("s = -2^2 + 2**3^2 - 12/2/3 - 1", &[], &[505]);
    gives("s = 2^-1 * 4", &[], &[2]);
    gives("s = not 1 > 2 and 0 or +3 == 3", &[], &[1]);
    gives("s = (-2)^2 - (1 - 2) - -(3 * 1)", &[], &[8]);
}

#[test]
fn a_quotient_in_an_extent_rounds_down() {
    for (quotient, value) in [("7 / 2", 3), ("-7 / 2", -4), ("7 / -2", -4), ("-7 / -2", 3), ("6 / -2", -3)] {
        gives(&format!("s = sum[i:10 + {quotient}](1) - 10"), &[], &[value]);
    }
}

#[test]
fn layout() {
    gives("\u{feff}# é\r\n\r\ny[i] = (z[i] # first\r\n  + 1);; s = y[\r\n0]\r\n", &[], &[11]);
    gives("output = 1; sum[max] = z[max]; like[é] like z = sum[é] + output; output like", &[2], &[11, 21]);
}

#[test]
fn inputs_and_outputs() {
    let program = Program::parse("a = x[i] * w[i]; b = a * size(B, 0); c[j] like C = k").unwrap();
    assert!(program.inputs().eq(["x", "w", "B", "C", "k"]) && program.outputs().eq(["b", "c"]));
    assert!(Program::parse("output b, a\na = 1; b = a; c = 2").unwrap().outputs().eq(["b", "a"]));
}

#[test]
fn each_term_is_summed_over_its_own_indices() {
    gives("y[i] = A[i,j] * x[j] + z[i]", &[2], &[17, 26]);
    gives("s = x[i] - z[i]", &[], &[-24]);
    gives("y[i] = (A[i,j] - 1) * x[j]", &[2], &[1, 0]);
    gives("s = 2 * (x[i] + x[i]) + max(x[i], i) + x[i] * i", &[], &[38]);
    gives("s = x[i] / size(i) + sum[j](z[j]) / size(j)", &[], &[17]);
    gives("y[i] = z[i] * sum[i](x[i]) + sum[j](A[i,j] + 1)", &[2], &[66, 126]);
}

#[test]
fn reductions() {
    gives("y[i] = max[j](-A[i,j]) + 10 * prod[j](A[i,j] + 1) + min[j](x[j])", &[2], &[61, 41]);
    gives("y[j] = any[i](A[i,j] > 2) or all[i](A[i,j] != 1)", &[3], &[0, 1, 1]);
    assert_eq!(floats("s = max[i](empty[i])"), [f64::NEG_INFINITY]);
}

#[test]
fn matrices_serve_as_vectors() {
    gives("s = column[i] * row[i]", &[], &[14]);
    assert_eq!(check("s = column[i]").unwrap().inputs[0].shape, [3]);
    gives("s = column[i,j]", &[], &[6]);
}

#[test]
fn affine_subscripts_get_the_largest_extent() {
    gives("y[i] = long[i+k] * z[k]", &[5], &[50, 80, 110, 140, 170]);
    gives("y[i] = long[2*i+k] * x[k]", &[2], &[14, 26]);
    gives("y[i] = long[4-2*i]", &[3], &[5, 3, 1]);
    gives("y[i] = long[i+1] - x[i+1]", &[2], &[0, 0]);
    gives("y[i] = z[i+k] * long[k]", &[0], &[]);
    gives("y[j] = A[1,j] + long[size(j)+j]", &[3], &[4, 8, 6]);
}

#[test]
fn declared_extents_slice() {
    gives("y[i:2] = long[i] + z[i]", &[2], &[11, 22]);
    gives("y[i:size(long,0)/4] = long[1+3*i]", &[1], &[2]);
    gives("t = sum[k:min(4, 9)](k); y[i:size(t,k)] = t", &[4], &[6; 4]);
}

#[test]
fn padding() {
    gives("y[i] = pad(x[i-1])", &[3], &[0, 1, 2]);
    gives("y[i] = pad(z[i]) + x[i]", &[3], &[11, 22, 3]);
    gives("y[i] = pad(long[2*i+k-1]) * x[k]", &[3], &[8, 20, 32]);
    gives("y[i:2,j:2] = pad(A[i-1,j+2])", &[2, 2], &[0, 0, 2, 0]);
    gives("y[i:2] = pad(empty[i]) + pad(far[3])", &[2], &[0, 0]);
    std::assert_matches!(check("y[i:2] = pad(x[i+1])").unwrap().statements[0].value, Expr::Access(..));
}

#[test]
fn reshaping_and_scattering() {
    gives("y[j*size(i)+i] = A[i,j]", &[6], &[1, 0, 0, 3, 2, 0]);
    gives("y[i,j:2] = long[size(j)*i+j]", &[3, 2], &[1, 2, 3, 4, 5, 6]);
    gives("y[i,i] = z[i]", &[2, 2], &[10, 0, 0, 20]);
    gives("y[i+k] = z[i] * x[k]", &[4], &[10, 40, 70, 60]);
    gives("y[2*i+1] like long = z[i]", &[6], &[0, 10, 0, 20, 0, 0]);
    gives("y[1:3,j] = z[j]", &[3, 2], &[0, 0, 10, 20, 0, 0]);
    gives("y[i*size(j)+j] = x[i] * empty[j]", &[0], &[]);
}

#[test]
fn concatenation() {
    gives("y[i] = concat[i](z[i], empty[i], x[i] + i, [p:2](p))", &[7], &[10, 20, 1, 3, 5, 0, 1]);
    gives("y[i,j] = concat[i](A[i,j], x[j])", &[3, 3], &[1, 0, 2, 0, 3, 0, 1, 2, 3]);
    gives("s = concat[i](x[i], concat[i](z[i], 1)) * long[i]", &[], &[160]);
}

#[test]
fn patterns_and_selection() {
    gives("y[i] = stored(A[i,j])", &[2], &[2, 1]);
    gives("y[i] = stored(far[i]) and stored(gaps[i])", &[3], &[0, 1, 0]);
    gives("y[i,j] = select(j > i and A[i,j] > 1, A[i,j])", &[2, 3], &[0, 0, 2, 0, 0, 0]);
}

#[test]
fn constants_arrive_folded_in_their_final_type() {
    let value = |text| check(text).unwrap().statements.remove(0).value;
    let single = |value| Expr::Const(Scalar::float(DType::F32, value));
    let Expr::Apply(Op::Where, operands) = value("y[i] = where(i, v_f32[i]^2, -inf)") else { panic!() };
    std::assert_matches!(&operands[1], Expr::Apply(Op::Pow, power) if power[1] == single(2.0));
    assert_eq!(operands[2], single(f64::NEG_INFINITY));
    std::assert_matches!(value("s = 2 * x[i] / 3"), Expr::Reduce(Reduction::Sum, ..));
}

use super::*;
use crate::element::Op;

const ROW: Var = Var(2);
const ENTRY: Var = Var(3);
const SUM: Var = Var(4);

fn function(body: Vec<Stmt>) -> Function {
    let arrays =
        [("A.pos", Cell::Index(Width::U32)), ("A", Cell::Value(DType::F64)), ("A", Cell::Value(DType::F64))];
    let indices = ["start", "end", "i", "λ */"].map(|name| (name.to_owned(), DType::I64));
    Function {
        arrays: arrays.map(|(name, cell)| (name.to_owned(), cell)).into(),
        variables: indices.into_iter().chain([("max".to_owned(), DType::F64)]).collect(),
        assembly: None,
        body,
    }
}

fn each(var: Var, start: Expr, end: Expr, body: Vec<Stmt>) -> Stmt {
    Stmt::For { var, start, end, independent: var == ENTRY, body }
}

#[test]
fn a_function_prints_with_distinct_names_and_few_brackets() {
    let (value, half) = (Array(1).at(ENTRY), Scalar::float(DType::F64, -0.5));
    let term = (value.clone() - (value.clone() - half)) * Expr::from(half).binary(Op::Pow, value) + half;
    let entries = vec![Stmt::Accumulate(SUM, Reduction::Max, term)];
    let row = vec![
        Stmt::Let(SUM, half.into()),
        each(ENTRY, Array(0).at(ROW), Array(0).at(Expr::from(ROW) + 1), entries),
        Stmt::Store {
            array: Array(2),
            at: (Expr::from(ROW) + 1) / 2,
            value: SUM.into(),
            fold: Some(Reduction::Sum),
        },
    ];
    let function = function(vec![each(ROW, Var::START.into(), Var::END.into(), row)]);
    function.verify().unwrap();
    insta::assert_snapshot!(function, @r"
    fn(A_pos: [u32], A: [f64], A_2: [f64], start..end) {
      for i in start..end {
        let max_2: f64 = -0.5
        for v in A_pos[i]..A_pos[i + 1] independent {
          max_2 max= (A[v] - (A[v] - -0.5)) * (-0.5) ^ A[v] + -0.5
        }
        A_2[(i + 1) / 2] += max_2
      }
    }
    ");
}

#[test]
fn the_verifier_names_the_broken_rule() {
    let entries = |body| each(ENTRY, 0.into(), 1.into(), body);
    let start = || Stmt::Let(ROW, 0.into());
    for (body, cause) in [
        (vec![Stmt::Let(SUM, 0.into())], "is f64 but starts as i64"),
        (vec![start(), start()], "declared twice"),
        (vec![Stmt::Loop(vec![start()]), Stmt::Set(ROW, 1.into())], "not in scope"),
        (vec![entries(vec![Stmt::Set(ENTRY, 1.into())])], "loop variable"),
        (vec![start(), entries(vec![Stmt::Set(ROW, 1.into())])], "an independent loop sets"),
        (vec![Stmt::Loop(vec![entries(vec![Stmt::Break])])], "crosses a `For`"),
        (vec![Stmt::Let(SUM, Expr::from(Var::END) + Array(1).at(0))], "operand 0 of `+` is i64, not f64"),
        (vec![Stmt::Let(ROW, Expr::apply(Op::Exp, [0.into()]))], "`exp` does not take i64"),
        (vec![start(), Stmt::Accumulate(ROW, Reduction::Any, 1.into())], "`any` does not fold i64"),
        (vec![Stmt::Let(ROW, Array(3).at(0))], "array 3 is not listed"),
        (vec![Stmt::Drain], "without an assembly"),
    ] {
        let error = function(body).verify().unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

//! Independent loops against the same loops run in order.

use itertools::iproduct;

use super::*;
use crate::element::Op;

const LONGEST: usize = 600;

/// What a loop's body can use. Its arrays hold small whole numbers, so that sums are exact in any order.
#[derive(Clone, Copy)]
struct Kit {
    dtype: DType,
    i: Var,
    /// A permutation.
    order: Array,
    x: Array,
    y: Array,
    z: Array,
    totals: [Var; 2],
    locals: [Var; 2],
    index: Var,
}

impl Kit {
    fn sum(self, value: Expr) -> Stmt {
        Stmt::Accumulate(self.totals[0], Reduction::Sum, value)
    }

    fn guarded(self, a: Expr, b: Expr) -> Expr {
        let zero = number(self.dtype, 0.0);
        a.clone().binary(Op::Eq, zero.clone()).select(zero, a * b)
    }
}

fn unary(op: Op, operand: Expr) -> Expr {
    Expr::apply(op, [operand])
}

type Body = fn(Kit) -> Vec<Stmt>;

#[derive(Clone, Copy, Debug)]
enum Bounds {
    Range,
    Computed,
    Constant(usize),
}

fn function(dtype: DType, body: Body, bounds: Bounds, independent: bool) -> Function {
    let mut function = blank();
    let ([order], [x, y, z, results]) = (indices(&mut function), values(&mut function, dtype));
    let [i, index] = variables(&mut function, DType::I64);
    let (totals, locals) = (variables(&mut function, dtype), variables(&mut function, dtype));
    let end = match bounds {
        Bounds::Range => Var::END.into(),
        Bounds::Computed => unary(Op::Abs, Var::END.into()),
        Bounds::Constant(trips) => Expr::from(Var::START) + trips as i64,
    };
    function.body = totals.map(|total| Stmt::Let(total, number(dtype, 1.0))).into();
    let kit = Kit { dtype, i, order, x, y, z, totals, locals, index };
    function.body.push(each(i, Var::START, end, independent, body(kit)));
    function.body.extend([store(results, 0, totals[0]), store(results, 1, totals[1])]);
    function
}

fn inputs(dtype: DType, draw: impl Fn(&mut TestRng) -> f64) -> Vec<Memory> {
    let mut random = seeded();
    let mut arrays = vec![Memory::indices((0..2 * LONGEST).map(|at| at * 7 % (2 * LONGEST)))];
    arrays.extend(
        [2 * LONGEST, 2 * LONGEST, 2 * LONGEST, 2]
            .map(|len| Memory::numbers(dtype, (0..len).map(|_| draw(&mut random)).collect::<Vec<_>>())),
    );
    arrays
}

fn small(random: &mut TestRng) -> f64 {
    below(random, 9) as f64 - 4.0
}

/// Runs each body at every length of tail, checked so that no access strays.
fn compare(types: &[DType], bodies: &[Body], draw: fn(&mut TestRng) -> f64, ulps: f64) {
    for &dtype in types {
        let inputs = inputs(dtype, draw);
        let constants = [3, 32, 71, 512].map(Bounds::Constant);
        for (&body, bounds) in
            iproduct!(bodies, [Bounds::Range, Bounds::Computed].into_iter().chain(constants))
        {
            let functions = [false, true].map(|independent| function(dtype, body, bounds, independent));
            let codes = [build(&functions[0], false), build(&functions[1], true)];
            let lengths = match bounds {
                Bounds::Constant(trips) => vec![trips; 4],
                _ => (0..36).chain([63, 64, 65, 127, 255, 256, 257, 300, 513, 590]).collect(),
            };
            for (turn, length) in lengths.into_iter().enumerate() {
                let [expected, actual] = codes.each_ref().map(|code| {
                    let mut arrays = inputs.clone();
                    run(code, &mut arrays, turn % 5..turn % 5 + length).unwrap();
                    arrays
                });
                for (expected, actual) in expected.iter().zip(&actual).filter(|(a, b)| a != b) {
                    for (expected, actual) in expected.read(dtype).into_iter().zip(actual.read(dtype)) {
                        assert!(
                            is_close(actual, expected, ulps),
                            "{actual} for {expected} at length {length}\n{}",
                            functions[1]
                        );
                    }
                }
            }
        }
    }
}

const PRODUCTS: &[Body] = &[
    |k| vec![k.sum(k.x.at(k.i) * k.y.at(k.i))],
    |k| vec![Stmt::Let(k.locals[0], k.x.at(k.i)), k.sum(k.guarded(k.locals[0].into(), k.y.at(k.i)))],
    |k| vec![k.sum(k.guarded(k.x.at(k.i), k.y.at(k.order.at(k.i))))],
    |k| vec![fold(k.z, k.i, Reduction::Sum, k.guarded(k.y.at(Var::START), k.x.at(Expr::from(k.i) + 2)))],
    |k| vec![store(k.z, k.i, k.guarded(k.y.at(Var::START), k.z.at(k.i)))],
    |k| vec![store(k.z, k.i, k.x.at(k.i) - k.z.at(k.i) * k.y.at(Var::START))],
];

#[test]
fn products_agree() {
    compare(&[DType::F32, DType::F64, DType::I32], PRODUCTS, small, 0.0);
}

#[test]
fn guards_hold_against_infinity() {
    let draw = |random: &mut TestRng| [0.0, 0.0, 1.0, 2.0, f64::INFINITY][below(random, 5)];
    let both: Body = |k| {
        let zero = number(k.dtype, 0.0);
        vec![
            k.sum(k.y.at(k.i).binary(Op::Eq, zero.clone()).select(zero, k.guarded(k.x.at(k.i), k.y.at(k.i)))),
        ]
    };
    compare(&[DType::F64], &[PRODUCTS, &[both]].concat(), draw, 0.0);
}

#[test]
fn reductions_agree() {
    let bodies: &[Body] = &[
        |k| vec![k.sum(unary(Op::Abs, k.x.at(k.i) - k.y.at(k.i)))],
        |k| vec![k.sum((k.x.at(k.i) - k.y.at(k.i)).binary(Op::Pow, number(k.dtype, 2.0)))],
        |k| {
            let largest = Stmt::Accumulate(
                k.totals[1],
                Reduction::Max,
                k.x.at(k.i) * unary(Op::Cast(k.dtype), k.i.into()),
            );
            vec![largest, k.sum(k.y.at(Expr::from(k.i) * 2)), k.sum(k.z.at(k.i))]
        },
    ];
    compare(&[DType::F32, DType::F64, DType::I64, DType::I8], bodies, small, 0.0);
    compare(&[DType::C64], &PRODUCTS[..2], small, 0.0);
}

#[test]
fn statements_keep_their_order_within_an_iteration() {
    let bodies: &[Body] = &[
        |k| {
            let (old, at) = (k.locals[0], k.index);
            vec![
                Stmt::Let(at, Expr::from(Var::START) + k.i),
                Stmt::Let(old, k.z.at(at)),
                store(k.z, at, unary(Op::Relu, k.x.at(k.i) + k.y.at(k.i))),
                fold(k.y, k.i, Reduction::Min, k.z.at(at) - old),
                k.sum(k.y.at(k.i) * old),
            ]
        },
        |k| {
            let value = Stmt::Let(k.locals[0], unary(Op::Sign, k.x.at(k.i) * k.y.at(k.i) - k.y.at(k.i)));
            vec![value, fold(k.z, k.order.at(k.i), Reduction::Sum, k.locals[0].into())]
        },
    ];
    compare(&[DType::F32, DType::F64, DType::I32], bodies, small, 0.0);
}

#[test]
fn named_values_fuse_like_unnamed_ones() {
    let plain: Body = |k| vec![store(k.z, k.i, k.x.at(k.i) * k.y.at(k.i) + k.z.at(k.i))];
    let named: Body = |k| {
        let [x, product] = k.locals;
        vec![
            Stmt::Let(x, k.x.at(k.i)),
            Stmt::Let(product, Expr::from(x) * k.y.at(k.i)),
            store(k.z, k.i, Expr::from(product) + k.z.at(k.i)),
        ]
    };
    let [plain, named] = [plain, named].map(|body| {
        let mut arrays = inputs(DType::F64, |random| below(random, 1 << 30) as f64 / 7e8);
        run(&build(&function(DType::F64, body, Bounds::Range, true), true), &mut arrays, 0..99).unwrap();
        arrays
    });
    assert!(plain == named);
}

#[test]
fn functions_of_strips_agree() {
    let bodies: &[Body] = &[
        |k| {
            let weight = Stmt::Let(k.locals[0], unary(Op::Exp, k.x.at(k.i) - k.y.at(Var::START)));
            vec![
                weight,
                store(k.z, k.i, k.locals[0]),
                Stmt::Accumulate(k.totals[0], Reduction::Max, k.locals[0].into()),
            ]
        },
        |k| vec![store(k.z, k.i, unary(Op::Tanh, k.z.at(k.i)) * unary(Op::Sin, k.x.at(k.i)))],
        |k| vec![store(k.z, k.i, unary(Op::Abs, k.x.at(k.i)).binary(Op::Pow, k.z.at(k.i)))],
        |k| {
            vec![k.sum(
                k.x.at(k.i).binary(Op::Pow, number(k.dtype, -3.0))
                    + number(k.dtype, 2.0).binary(Op::Pow, unary(Op::Neg, k.y.at(k.i))),
            )]
        },
        |k| {
            let [old, product] = k.locals;
            vec![
                Stmt::Let(k.index, k.order.at(k.i)),
                Stmt::Let(old, k.z.at(k.i)),
                Stmt::Let(product, k.x.at(k.index) * old),
                store(k.z, k.i, k.y.at(Expr::from(k.i) * 2)),
                store(k.x, k.index, unary(Op::Log1p, unary(Op::Exp, k.z.at(k.i))) * old * product),
                fold(k.z, k.i, Reduction::Prod, unary(Op::Sigmoid, old.into()) * k.x.at(k.index)),
            ]
        },
    ];
    compare(&[DType::F32, DType::F64], bodies, small, 6.0);
}

#[test]
fn an_element_has_the_same_bits_in_any_range() {
    let curved: Body =
        |k| vec![store(k.z, k.i, unary(Op::Exp, k.x.at(k.i) * k.y.at(k.i)) * k.y.at(k.i) + k.x.at(k.i))];
    let axpy: Body = |k| vec![fold(k.z, k.i, Reduction::Sum, k.guarded(k.y.at(0), k.x.at(k.i)))];
    let named: Body =
        |k| vec![Stmt::Let(k.locals[0], k.y.at(0) * k.x.at(k.i)), store(k.z, k.i, k.x.at(k.i) + k.locals[0])];
    for (dtype, body) in iproduct!([DType::F32, DType::F64], [curved, axpy, named]) {
        let code = build(&function(dtype, body, Bounds::Range, true), false);
        let inputs = inputs(dtype, |random| below(random, 1 << 30) as f64 / 7e8);
        let [whole, rest @ ..] = [LONGEST, 1, 20, 75].map(|tile| {
            let mut arrays = inputs.clone();
            (0..LONGEST)
                .step_by(tile)
                .for_each(|start| run(&code, &mut arrays, start..start + tile).unwrap());
            arrays
        });
        assert!(whole != inputs && rest.iter().all(|tiled| *tiled == whole));
    }
}

#[test]
fn an_invariant_load_waits_for_its_guards_and_sees_stores() {
    let mut function = blank();
    let ([absent, counter], [i, j, k]) =
        (values(&mut function, DType::I64), variables(&mut function, DType::I64));
    let body = vec![
        each(j, 0, Expr::from(Var::START), true, vec![store(counter, j, absent.at(0))]),
        when(Expr::from(i).binary(Op::Lt, 0), vec![store(counter, 0, absent.at(0))]),
        each(k, 0, 3, false, vec![store(counter, 0, counter.at(0) + 1)]),
    ];
    function.body = vec![each(i, Var::START, Var::END, false, body)];
    for checked in [false, true] {
        let mut arrays = [Memory(Vec::new()), Memory::of([0i64.into()])];
        run(&build(&function, checked), &mut arrays, 0..4).unwrap();
        assert_eq!(arrays[1].read(DType::I64), [12i64.into()]);
    }
}

#[test]
fn open_loops_stop_wherever_their_test_stands() {
    for form in 0..3 {
        let mut function = blank();
        let ([result], [p]) = (values(&mut function, DType::I64), variables(&mut function, DType::I64));
        let more = Expr::from(p).binary(Op::Lt, Var::END).binary(Op::And, Expr::from(p).binary(Op::Ne, 5));
        let (stop, step) =
            (when(unary(Op::Not, more.clone()), vec![Stmt::Break]), Stmt::Set(p, Expr::from(p) + 1));
        let body = match form {
            0 => vec![stop, step],
            1 => vec![Stmt::If { condition: more, then: vec![step], otherwise: vec![Stmt::Break] }],
            _ => vec![Stmt::Loop(vec![Stmt::Break]), stop, step],
        };
        function.body = vec![Stmt::Let(p, Var::START.into()), Stmt::Loop(body), store(result, 0, p)];
        let code = build(&function, false);
        for (range, expected) in [(2..2, 2i64), (0..3, 3), (0..9, 5), (6..9, 9)] {
            let mut arrays = [Memory(vec![0; 8])];
            run(&code, &mut arrays, range).unwrap();
            assert_eq!(arrays[0].read(DType::I64), [expected.into()]);
        }
    }
}

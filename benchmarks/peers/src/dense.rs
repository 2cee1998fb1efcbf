//! Workloads with dense results. The matrix is constant, so everyone may prepare it, and outputs are preallocated.

use faer::sparse::linalg::matmul::sparse_dense_matmul;
use faer::{Accum, ColRef, MatMut, MatRef, Par};
use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, ShapeBuilder, azip};
use rayon::prelude::*;
use sparsegg::{Options, Plan, Program, Tensor, TensorMut, generate};
use sprs::prod;

use crate::Result;
use crate::contestant::{Contestant, Field};
use crate::matrix::{Matrix, View, as_columns};

const CALLS: u64 = 100_000;
/// Rayon balances skewed rows by taking this many blocks of them for each thread.
const BLOCKS_PER_THREAD: usize = 8;

const CG_STEP: &str = "
    q[i]  = A[i,j] * p[j]
    rr    = r[i] * r[i]
    alpha = rr / sum[i](p[i] * q[i])
    x2[i] = x[i] + alpha * p[i]
    r2[i] = r[i] - alpha * q[i]
    p2[i] = r2[i] + sum[j](r2[j] * r2[j]) / rr * p[i]
    output x2, r2, p2";

/// `y = A * x`, for contiguous `x` and `y` in the same order.
type Multiply<'a> = dyn Fn(ArrayView2<f64>, ArrayViewMut2<f64>) + 'a;

/// One peer's way to do that.
struct Product<'a> {
    name: String,
    column_major: bool,
    call: Box<Multiply<'a>>,
}

/// Each peer's product in each storage and order of the dense operands.
fn products<'a>(csr: View<'a>, csc: View<'a>, width: usize, threads: usize) -> Vec<Product<'a>> {
    let (by_rows, by_columns) = (as_columns(csr).transpose(), as_columns(csc));
    let mut all = Vec::new();
    for column_major in [false, true].into_iter().take(width) {
        let mut add = |name: &str, call| {
            let name = format!("{name}{}", if column_major { ", col-major" } else { "" });
            all.push(Product { name, column_major, call });
        };
        add("sprs csr", Box::new(move |x, y| by_sprs(csr, x, y)));
        add("sprs csc", Box::new(move |x, y| by_sprs(csc, x, y)));
        // faer 0.24 ignores the threads that these are offered.
        add(
            "faer csr",
            Box::new(move |x, y| {
                let (x, y) = for_faer(x, y);
                sparse_dense_matmul(y, Accum::Replace, by_rows, x, 1.0, Par::Seq)
            }),
        );
        add(
            "faer csc",
            Box::new(move |x, y| {
                let (x, y) = for_faer(x, y);
                sparse_dense_matmul(y, Accum::Replace, by_columns, x, 1.0, Par::Seq)
            }),
        );
        if threads > 1 {
            add("sprs+rayon", Box::new(move |x, y| in_blocks(csr, x, y, threads)));
        }
    }
    all
}

fn by_sprs(a: View, x: ArrayView2<f64>, mut y: ArrayViewMut2<f64>) {
    y.fill(0.0);
    if let (1, Some(x), Some(y)) = (x.ncols(), x.as_slice(), y.as_slice_mut()) {
        return if a.is_csr() {
            prod::mul_acc_mat_vec_csr(a, x, y)
        } else {
            prod::mul_acc_mat_vec_csc(a, x, y)
        };
    }
    match (a.is_csr(), x.is_standard_layout()) {
        (true, true) => prod::csr_mulacc_dense_rowmaj(a, x, y),
        (true, false) => prod::csr_mulacc_dense_colmaj(a, x, y),
        (false, true) => prod::csc_mulacc_dense_rowmaj(a, x, y),
        (false, false) => prod::csc_mulacc_dense_colmaj(a, x, y),
    }
}

/// Neither peer has a parallel product with a dense operand, so its users share out the rows themselves.
fn in_blocks(csr: View, x: ArrayView2<f64>, mut y: ArrayViewMut2<f64>, threads: usize) {
    let rows = csr.rows().div_ceil(threads * BLOCKS_PER_THREAD);
    let blocks: Vec<_> = y.axis_chunks_iter_mut(Axis(0), rows).collect();
    blocks
        .into_par_iter()
        .enumerate()
        .for_each(|(number, y)| by_sprs(csr.slice_outer(number * rows..number * rows + y.nrows()), x, y));
}

fn for_faer<'x, 'y>(x: ArrayView2<'x, f64>, y: ArrayViewMut2<'y, f64>) -> (MatRef<'x, f64>, MatMut<'y, f64>) {
    let ((inner, width), rows, row_major) =
        (x.dim(), y.nrows(), x.is_standard_layout() && y.is_standard_layout());
    let (x, y) = x.to_slice_memory_order().zip(y.into_slice_memory_order()).expect("both are contiguous");
    match row_major {
        true => (
            MatRef::from_row_major_slice(x, inner, width),
            MatMut::from_column_major_slice_mut(y, width, rows).transpose_mut(),
        ),
        false => (
            MatRef::from_column_major_slice(x, inner, width),
            MatMut::from_column_major_slice_mut(y, rows, width),
        ),
    }
}

fn read(array: &Array2<f64>) -> Result<Tensor<'static>> {
    Ok(Tensor::from_ndarray(array.view())?.into_owned()?)
}

/// Our side of a job whose outputs, all of this shape, fill an array one after another.
fn ours<'a, const INPUTS: usize, const OUTPUTS: usize>(
    program: &str,
    a: &Tensor,
    inputs: [(&'static str, Tensor<'static>); INPUTS],
    (outputs, shape): ([&'static str; OUTPUTS], Vec<usize>),
    threads: usize,
) -> Result<Contestant<'a>> {
    let all: Vec<_> = inputs.iter().map(|(name, input)| (*name, input)).chain([("A", a)]).collect();
    let options = Options::new().constant("A").calls(CALLS).threads(threads);
    let plan = Plan::new(&Program::parse(program)?, &all, &options)?;
    let array = Array2::zeros((OUTPUTS * shape[0], shape.get(1).copied().unwrap_or(1)));
    let call = move |array: &mut Array2<f64>| {
        let mut parts = array.as_slice_mut().expect("it is row-major").chunks_mut(shape.iter().product());
        let mut part = || TensorMut::dense(&shape, parts.next().expect("each has a part")).expect("it fits");
        plan.run_into(
            &inputs.each_ref().map(|(name, input)| (*name, input)),
            &mut outputs.map(|name| (name, part())),
        )?;
        Ok(())
    };
    Ok(Contestant::filling("sparsegg", array, call, read))
}

fn peers<'a>(csr: View<'a>, csc: View<'a>, x: &Tensor, threads: usize) -> Result<Vec<Contestant<'a>>> {
    let width = x.stored() / csr.cols();
    let given = ArrayView2::from_shape((csr.cols(), width), x.as_slice::<f64>()?)?;
    let peer = |Product { name, column_major, call }| {
        let [mut x, y] =
            [csr.cols(), csr.rows()].map(|rows| Array2::zeros((rows, width).set_f(column_major)));
        x.assign(&given);
        let multiply = move |y: &mut Array2<f64>| {
            call(x.view(), y.view_mut());
            Ok(())
        };
        Contestant::filling(name, y, multiply, read)
    };
    Ok(products(csr, csc, width, threads).into_iter().map(peer).collect())
}

/// SpMV for a width of 1, and else SpMM.
pub fn product(a: &Matrix, width: usize, threads: usize) -> Result<Field<'_>> {
    let (program, rank) =
        if width == 1 { ("y[i] = A[i,j] * x[j]", 1) } else { ("y[i,k] = A[i,j] * x[j,k]", 2) };
    let x = generate::dense(&[a.csr.cols(), width][..rank], 1)?;
    Ok(Field {
        peers: peers(a.csr.view(), a.csc.view(), &x, threads)?,
        ours: ours(program, &a.tensor, [("x", x)], (["y"], [a.csr.rows(), width][..rank].to_vec()), threads)?,
    })
}

pub fn transposed_spmv(a: &Matrix, threads: usize) -> Result<Field<'_>> {
    let x = generate::dense(&[a.csr.rows()], 1)?;
    Ok(Field {
        peers: peers(a.csc.transpose_view(), a.csr.transpose_view(), &x, threads)?,
        ours: ours("y[j] = A[i,j] * x[i]", &a.tensor, [("x", x)], (["y"], vec![a.csr.cols()]), threads)?,
    })
}

pub fn cg_step(a: &Matrix, threads: usize) -> Result<Field<'_>> {
    let n = a.csr.rows();
    let [x, r, p] = [1, 2, 3].map(|seed| generate::dense(&[n], seed));
    let inputs = [("x", x?), ("r", r?), ("p", p?)];
    let mut peers = Vec::new();
    for Product { name, call, .. } in products(a.csr.view(), a.csc.view(), 1, threads) {
        let [x, r, p] = inputs.each_ref().map(|(_, input)| input.to_vec::<f64>());
        let (x, r, p, mut q) = (x?, r?, Array2::from_shape_vec((n, 1), p?)?, Array2::zeros((n, 1)));
        let step = move |next: &mut Array2<f64>| {
            call(p.view(), q.view_mut());
            let [p, q] = [&p, &q].map(|vector| vector.as_slice().expect("it is a column"));
            finish_cg_step([&x, &r, p, q], next.as_slice_mut().expect("it is a column"));
            Ok(())
        };
        peers.push(Contestant::filling(name, Array2::zeros((3 * n, 1)), step, read));
    }
    Ok(Field { peers, ours: ours(CG_STEP, &a.tensor, inputs, (["x2", "r2", "p2"], vec![n]), threads)? })
}

/// What follows `q = A * p`, on faer's SIMD dot product and fused loops.
fn finish_cg_step([x, r, p, q]: [&[f64]; 4], next: &mut [f64]) {
    let dot = |a: &[f64], b: &[f64]| ColRef::from_slice(a).transpose() * ColRef::from_slice(b);
    let (x2, rest) = next.split_at_mut(x.len());
    let (r2, p2) = rest.split_at_mut(x.len());
    let rr: f64 = dot(r, r);
    let alpha = rr / dot(p, q);
    azip!((x2 in x2, r2 in &mut *r2, x in x, r in r, p in p, q in q) (*x2, *r2) = (x + alpha * p, r - alpha * q));
    let beta = dot(r2, r2) / rr;
    azip!((p2 in p2, r2 in &*r2, p in p) *p2 = r2 + beta * p);
}

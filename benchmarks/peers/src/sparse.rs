//! Workloads with sparse results. No operand is constant, so everyone finds the pattern on each call.
//! Peers keep their workspaces and outputs between calls where they can.

use faer::Par;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::sparse::linalg::matmul::sparse_sparse_matmul;
use faer::sparse::{SparseColMat, SymbolicSparseColMat, ops, utils};
use sparsegg::{Format, Options, Outputs, Plan, Program, Tensor};
use sprs::{binop, smmp};

use crate::Result;
use crate::contestant::{Contestant, Field};
use crate::matrix::{Matrix, as_columns, tensor, transposed_tensor};

/// The most multiplications in a product that is raced.
const MOST_PRODUCTS: usize = 60_000_000;

/// The arrays of a compressed matrix, with room for its entries.
struct Arrays {
    positions: Vec<u32>,
    indices: Vec<u32>,
    values: Vec<f64>,
}

impl Arrays {
    fn new(outer: usize, entries: usize) -> Arrays {
        Arrays { positions: vec![0; outer + 1], indices: vec![0; entries], values: vec![0.0; entries] }
    }

    fn read(&self, like: &Tensor, format: &Format) -> Result<Tensor<'static>> {
        let entries = ..self.positions[self.positions.len() - 1] as usize;
        let arrays = vec![self.positions[..].into(), self.indices[entries].into()];
        Ok(Tensor::from_parts(like.shape(), format, arrays, &self.values[entries], 0)?.into_owned()?)
    }
}

fn ours<'a>(program: &str, a: &'a Tensor, b: Tensor<'static>, threads: usize) -> Result<Contestant<'a>> {
    let options = Options::new().format("C", Format::csr()).threads(threads);
    let plan = Plan::new(&Program::parse(program)?, &[("A", a), ("B", &b)], &options)?;
    let call = move || Ok(plan.run(&[("A", a), ("B", &b)])?);
    Ok(Contestant::returning("sparsegg", call, |outputs: &Outputs| Ok(outputs["C"].clone())))
}

pub fn has_modest_square(a: &Matrix) -> bool {
    a.csc.outer_iterator().map(|column| column.nnz().pow(2)).sum::<usize>() <= MOST_PRODUCTS
}

/// The matrix times its transpose, both in CSR.
pub fn spgemm(a: &Matrix, threads: usize) -> Result<Field<'_>> {
    let b = a.csc.transpose_view();
    // sprs takes one workspace for each thread, and gives each at least a row.
    let workers = threads.min(a.csr.rows());
    let mut seen = vec![vec![false; b.cols()].into_boxed_slice(); workers];
    let mut sums = vec![vec![0.0; b.cols()].into_boxed_slice(); workers];
    let by_sprs = move || Ok(smmp::mul_csr_csr_with_workspace(a.csr.view(), b, &mut seen, &mut sums));
    let par = if threads > 1 { Par::rayon(threads) } else { Par::Seq };
    let (left, right) = (as_columns(b), as_columns(a.csr.view()));
    let by_faer = move || Ok(sparse_sparse_matmul(left, right, 1.0, par)?);
    Ok(Field {
        ours: ours("C[i,k] = A[i,j] * B[j,k]", &a.tensor, tensor(b)?, threads)?,
        peers: vec![
            Contestant::returning("sprs", by_sprs, |c| tensor(c.view())),
            Contestant::returning("faer", by_faer, |c| transposed_tensor(c.as_ref())),
        ],
    })
}

/// The matrix plus its own rows in reverse order.
pub fn add<'a>(a: &'a Matrix, threads: usize) -> Result<Field<'a>> {
    let empty = sprs::CsMatI::empty(sprs::CSR, a.csr.cols());
    let b = a.csr.outer_iterator().rev().fold(empty, |b, row| b.append_outer_csvec(row));
    let ours = ours("C[i,j] = A[i,j] + B[i,j]", &a.tensor, tensor(b.view())?, threads)?;
    let (positions, indices, values) = b.clone().into_raw_storage();
    let pattern = SymbolicSparseColMat::new_checked(b.cols(), b.rows(), positions, None, indices);
    let (left, right) = (as_columns(a.csr.view()), SparseColMat::new(pattern, values));
    let by_faer = move || Ok(ops::add(left, right.as_ref())?);
    let by_sprs = move |Arrays { positions, indices, values }: &mut Arrays| {
        binop::csmat_binop_same_storage_raw(a.csr.view(), b.view(), |a, b| a + b, positions, indices, values);
        Ok(())
    };
    let room = Arrays::new(a.csr.rows(), 2 * a.csr.nnz());
    let peers = vec![
        Contestant::filling("sprs", room, by_sprs, |c| c.read(&a.tensor, &Format::csr())),
        Contestant::returning("faer", by_faer, |c| transposed_tensor(c.as_ref())),
    ];
    Ok(Field { ours, peers })
}

pub fn csr_to_csc(a: &Matrix) -> Field<'_> {
    let transpose = as_columns(a.csr.view());
    let mut scratch = MemBuffer::new(utils::transpose_scratch::<u32>(transpose.nrows(), transpose.ncols()));
    let by_faer = move |Arrays { positions, indices, values }: &mut Arrays| {
        utils::transpose(values, positions, indices, transpose, MemStack::new(&mut scratch));
        Ok(())
    };
    let room = Arrays::new(a.csr.cols(), a.csr.nnz());
    Field {
        ours: Contestant::returning("sparsegg", || Ok(a.tensor.convert(&Format::csc())?), |c| Ok(c.clone())),
        peers: vec![
            Contestant::returning("sprs", || Ok(a.csr.to_other_storage()), |c| tensor(c.view())),
            Contestant::filling("faer", room, by_faer, |c| c.read(&a.tensor, &Format::csc())),
        ],
    }
}

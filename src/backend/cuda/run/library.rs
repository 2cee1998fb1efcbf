//! Runs a step on cuSPARSE or cuBLAS.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use itertools::Itertools;

use super::pack::check_positions;
use super::support::{Support, blocks_for};
use super::{Held, Prepared, held};
use crate::Result;
use crate::backend::cuda::api::blas::Blas;
use crate::backend::cuda::api::sparse::{Cusparse, Operation, Product, Sparse, Storage};
use crate::backend::cuda::api::{Coefficient, Dense, Memory};
use crate::backend::cuda::code::Source;
use crate::backend::cuda::table;
use crate::backend::cuda::tensor::{DeviceTensor, Indices};
use crate::backend::{Factor, Hazard, Outcome, Routine, Step};
use crate::element::{Op, Scalar};
use crate::tensor::Role;

pub struct Library {
    routine: Routine,
    /// What multiplies a sampled product by its sparse operand.
    pub weighing: Option<Source>,
    /// The descriptors of the last call, and the index arrays that they are for.
    bound: Mutex<Option<(Vec<Weak<Memory>>, Product)>>,
}

fn sparse(tensor: &DeviceTensor) -> Sparse {
    let (ty, [.., outer, inner]) = (tensor.ty(), &tensor.arrays[..]) else {
        unreachable!("the table's formats have two arrays")
    };
    let (storage, width) = table::storage(ty).expect("the table has this format");
    let (shape, indices) =
        ([ty.shape()[0], ty.shape()[1]], [outer, inner].map(|array| array.memory.address()));
    Sparse {
        storage,
        shape,
        cells: tensor.stored(),
        indices,
        width,
        values: tensor.address(),
        dtype: ty.dtype(),
    }
}

fn dense(tensor: &DeviceTensor) -> Dense {
    let (shape, row_major) = (tensor.ty().shape(), tensor.ty().format().axes().is_sorted());
    Dense { address: tensor.address(), shape: [shape[0], shape.get(1).copied().unwrap_or(1)], row_major }
}

impl Library {
    pub fn new(routine: Routine, step: &Step) -> Library {
        let weighing = table::samples(routine)
            .then(|| Source::weighing(step.operands[0].ty.dtype(), routine == Routine::SddmmMask));
        Library { routine, weighing, bound: Mutex::new(None) }
    }

    /// Leaves the calls that a library would get wrong to the plan on generated loops, by reporting a hazard.
    /// `released` has the slots that nothing later needs.
    pub fn run(
        &self,
        prepared: &Prepared,
        step: &Step,
        slots: &mut Held,
        released: &[usize],
    ) -> Result<Outcome> {
        let operand =
            |position: usize| held(slots, step.operands[position].slot).seen_as(&step.operands[position].ty);
        let operands = (0..self.routine.subscripts().len()).map(operand).collect_vec();
        let (dtype, is_empty) =
            (operands[0].ty().dtype(), operands.iter().any(|operand| operand.stored() == 0));
        let is_countable = |tensor: &DeviceTensor| table::can_count_cells(tensor.ty(), tensor.stored());
        let value = |factor: Factor| -> Result<Scalar> {
            let Some(position) = factor.operand else { return Ok(factor.constant) };
            Ok(Op::Mul.apply(&[factor.constant, operand(position).download()?.item()?]))
        };
        let addend = step.scaling.and_then(|scaling| scaling.addend);
        let alpha = step.scaling.map_or(Ok(Scalar::one(dtype)), |scaling| value(scaling.alpha))?;
        let beta = addend.map(|(beta, _)| value(beta)).transpose()?;
        // Other factors would meet absent zeros, or hide a NaN, differently from the program.
        let is_ordinary = |factor: Scalar| factor.to_complex().is_finite() && !factor.is_zero();
        if !(operands.iter().all(is_countable)
            && is_ordinary(alpha)
            && beta.is_none_or(|beta| is_ordinary(beta) && !is_empty))
        {
            return Ok(Outcome::Failed(Hazard::Library));
        }
        let result = match addend.map(|(_, position)| step.operands[position].slot) {
            _ if self.routine == Routine::Spgemm => spgemm(prepared, step, &operands, is_empty)?,
            Some(slot) => {
                let (addend, ty) = (held(slots, slot), &prepared.schedule.slots[step.result].ty);
                match released.contains(&slot) && Arc::strong_count(&addend.values) == 1 {
                    true => addend.seen_as(ty),
                    false => DeviceTensor::new(ty, Vec::new(), addend.values.copy()?),
                }
            }
            None => prepared.allocate(step.result, slots)?,
        };
        if is_empty {
            result.values.clear()?;
        } else if self.routine != Routine::Spgemm {
            let coefficients = [alpha, beta.unwrap_or(Scalar::zero(dtype))].map(Coefficient::new);
            self.multiply(prepared, &operands, &result, &coefficients)?;
        }
        slots[step.result] = Some(result);
        Ok(Outcome::Done)
    }

    /// The result's memory is in the routine's order of axes, whatever its type calls them.
    fn multiply(
        &self,
        prepared: &Prepared,
        operands: &[DeviceTensor],
        result: &DeviceTensor,
        coefficients: &[Coefficient; 2],
    ) -> Result<()> {
        let (a, b, dtype) = (&operands[0], dense(&operands[1]), result.ty().dtype());
        if let Routine::Gemm | Routine::Gemv = self.routine {
            let (blas, a) = (Blas::get(prepared.gpu)?, dense(a));
            // SAFETY: the operands have these shapes, which the table bounds and `run` found not empty, and the plan has its turn.
            return Ok(unsafe {
                match self.routine {
                    Routine::Gemm => blas.gemm(dtype, coefficients, a, b, result.address()),
                    _ => blas.gemv(dtype, coefficients, a, b.address, result.address()),
                }
            }?);
        }
        let mut matrix = sparse(a);
        let y = Dense { address: result.address(), shape: [matrix.shape[0], b.shape[1]], row_major: true };
        let (operation, sides) = match self.routine {
            Routine::Spmv => (Operation::Spmv, [b, y]),
            Routine::Spmm => (Operation::Spmm, [b, y]),
            _ => {
                // cuSPARSE does not promise to leave the old values unread.
                result.values.clear()?;
                let mut sides = [b, dense(&operands[2])];
                matrix.values = result.address();
                if matrix.storage == Storage::Csc {
                    // Its arrays are those of the transpose in compressed rows.
                    (matrix.storage, matrix.shape) = (Storage::Csr, [matrix.shape[1], matrix.shape[0]]);
                    sides.reverse();
                }
                (Operation::Sddmm, [sides[0], sides[1].transposed()])
            }
        };
        let pattern = a.arrays.iter().map(|array| Arc::downgrade(&array.memory)).collect_vec();
        let mut bound = self.bound.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the operands are valid and as described, and the plan has its turn. Index arrays never change,
        // and a weak pointer keeps another from taking one's place.
        unsafe {
            let mut product = match bound
                .take()
                .filter(|(old, _)| old.iter().zip(&pattern).all(|(old, new)| old.ptr_eq(new)))
            {
                Some((_, product)) => product,
                None => Product::new(
                    Cusparse::get(prepared.gpu)?,
                    operation,
                    matrix,
                    sides,
                    coefficients,
                    prepared.settings.repeats,
                )?,
            };
            product.run(matrix.values, sides.map(|side| side.address), coefficients)?;
            *bound = Some((pattern, product));
        }
        if let Some(weighing) = &self.weighing {
            // SAFETY: both have a value for each of these cells.
            unsafe {
                prepared
                    .kernel(weighing)?
                    .launch(blocks_for(a.stored()), &[result.address(), a.address(), a.stored() as u64])
            }?;
        }
        Ok(())
    }
}

fn spgemm(
    prepared: &Prepared,
    step: &Step,
    operands: &[DeviceTensor],
    is_empty: bool,
) -> Result<DeviceTensor> {
    let (gpu, ty, a, b) =
        (prepared.gpu, &prepared.schedule.slots[step.result].ty, sparse(&operands[0]), sparse(&operands[1]));
    let [positions, coordinates, values] = if is_empty {
        [gpu.zeroed(a.shape[0] + 1, a.width.size())?, gpu.allocate(0, 1)?, gpu.allocate(0, 1)?]
    } else {
        // SAFETY: the table lets only such matrices through, and the plan has its turn.
        unsafe { Cusparse::get(gpu)?.spgemm(&a, &b) }?
    };
    check_positions(values.bytes() / ty.dtype().size(), ty.format().width_of(Role::Positions))?;
    let fit = |(memory, role): (Memory, Role)| {
        let (given, width) = (Indices::new(memory, a.width), ty.format().width_of(role));
        // `Support` needs NVRTC, which a plan of library calls can do without.
        if width == a.width { Ok(given) } else { Support::get(gpu)?.pick(&given, width, None) }
    };
    let arrays = [(positions, Role::Positions), (coordinates, Role::Coordinates)]
        .into_iter()
        .map(fit)
        .try_collect()?;
    Ok(DeviceTensor::new(ty, arrays, values))
}

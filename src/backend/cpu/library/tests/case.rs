//! One call of a routine: its operands, what plain loops give, and ways to run a kernel on it.

use std::collections::BTreeMap;
use std::ops::Range;

use proptest::prelude::*;
use proptest::test_runner::TestRng;

use crate::backend::cpu::library::Kernel;
use crate::backend::cpu::library::kernel::find_on;
use crate::backend::cpu::simd::InstructionSet;
use crate::backend::routine::Routine;
use crate::element::DType;
use crate::tensor::{Buffer, Format, Tensor, TensorType};

/// Bytes of NaN on each side of a [`Window`].
const MARGIN: usize = 128;

/// Some of an array's elements, at a chosen alignment, between margins that must not be used.
struct Window {
    memory: Buffer<'static>,
    /// Where the elements lie in the memory.
    bytes: Range<usize>,
    /// Where the array's first element would lie.
    base: *mut u8,
}

impl Window {
    fn new(array: &[u8], size: usize, elements: Range<usize>, offset: usize) -> Window {
        let part = &array[elements.start * size..elements.end * size];
        let bytes = MARGIN + offset * size..MARGIN + offset * size + part.len();
        let memory = Buffer::filled(crate::Scalar::integer(DType::I8, -1), bytes.end + MARGIN).unwrap();
        let start = memory.as_ptr().cast_mut().wrapping_add(bytes.start);
        // SAFETY: the new buffer has room for the part, and nothing else refers to it.
        unsafe { start.copy_from(part.as_ptr(), part.len()) };
        Window { memory, bytes, base: start.wrapping_sub(elements.start * size) }
    }

    fn contents(&self) -> &[u8] {
        let (all, bytes) = (self.memory.as_bytes(), self.bytes.clone());
        assert!(all[..bytes.start].iter().chain(&all[bytes.end..]).all(|&byte| byte == 255), "a stray write");
        &all[bytes]
    }
}

pub struct Case {
    routine: Routine,
    entries: BTreeMap<Vec<usize>, f64>,
    first: Tensor<'static>,
    /// The other operands' types and values.
    partners: Vec<(TensorType, Vec<f64>)>,
    width: usize,
}

/// A number that `f32` holds, but whose products it must round.
fn number(rng: &mut TestRng) -> f64 {
    rng.random_range(-1.0f32..1.0).into()
}

fn encode(values: &[f64], dtype: DType) -> Vec<u8> {
    match dtype {
        DType::F32 => {
            bytemuck::cast_slice(&values.iter().map(|&value| value as f32).collect::<Vec<_>>()).into()
        }
        _ => bytemuck::cast_slice(values).into(),
    }
}

fn decode(bytes: &[u8], dtype: DType) -> Vec<f64> {
    match dtype {
        DType::F32 => bytemuck::pod_collect_to_vec::<_, f32>(bytes).into_iter().map(f64::from).collect(),
        _ => bytemuck::pod_collect_to_vec(bytes),
    }
}

pub fn stored(
    shape: &[usize],
    entries: &BTreeMap<Vec<usize>, f64>,
    format: &Format,
    dtype: DType,
) -> Tensor<'static> {
    let column = |axis: usize| entries.keys().map(|at| at[axis] as u32).collect::<Vec<_>>().into();
    let values: Vec<f64> = entries.values().copied().collect();
    let tensor = Tensor::from_coordinates(shape, (0..shape.len()).map(column).collect(), values, format);
    tensor.unwrap().cast(dtype).unwrap()
}

impl Case {
    pub fn random(
        rng: &mut TestRng,
        routine: Routine,
        format: &str,
        shape: &[usize],
        width: Option<usize>,
    ) -> Case {
        let format = Format::parse(format, shape.len()).unwrap();
        let dtype = if rng.random() { DType::F32 } else { DType::F64 };
        let (row_cells, shared) = (shape[1..].iter().product::<usize>(), number(rng));
        let longest =
            [2, 9, 30, 200][rng.random_range(0..4)].min(2 * row_cells).min((1 << 14) / shape[0].max(1));
        let mut entries = BTreeMap::new();
        for i in 0..shape[0] {
            let count = if format.is_dense() { row_cells } else { rng.random_range(0..=longest) };
            for n in 0..count {
                let cell = if format.is_dense() { n } else { rng.random_range(0..row_cells) };
                let at = shape.get(2).map_or(vec![i, cell], |last| vec![i, cell / last, cell % last]);
                let own = if rng.random_ratio(1, 10) { 0.0 } else { number(rng) };
                entries.insert(at, if format.uniform { shared } else { own });
            }
        }
        let partner = |indices: &&str| {
            let rows = shape[usize::from(indices.as_bytes()[0] - b'i')];
            let shape: Vec<usize> = [rows].into_iter().chain(width).collect();
            let period: Vec<f64> = (0..1009).map(|_| number(rng)).collect();
            (
                TensorType::dense(&shape, dtype),
                period.into_iter().cycle().take(shape.iter().product()).collect(),
            )
        };
        let partners = routine.subscripts()[1..].iter().map(partner).collect();
        let first = stored(shape, &entries, &format, dtype);
        Case { routine, entries, first, partners, width: width.unwrap_or(1) }
    }

    /// The same case with the second operand's values read as if column-major.
    pub fn with_column_major_partner(mut self) -> Case {
        self.partners[0].0.format = Format::dense(2).ordered(&[1, 0]);
        self
    }

    fn samples(&self) -> bool {
        matches!(self.routine, Routine::Sddmm | Routine::SddmmMask)
    }

    /// For each cell of the result, the sum of its terms, the sum of their magnitudes, and their number.
    fn plain_loops(&self) -> Vec<[f64; 3]> {
        let cells = if self.samples() { self.entries.len() } else { self.first.shape()[0] * self.width };
        let strides: Vec<_> = self.partners.iter().map(|partner| partner.0.strides()).collect();
        let mut result = vec![[0.0; 3]; cells];
        for (position, (at, &value)) in self.entries.iter().enumerate() {
            let rows = &at[usize::from(!self.samples())..];
            for k in 0..self.width {
                let mut term =
                    if self.routine == Routine::SddmmMask { f64::from(value != 0.0) } else { value };
                for (n, (_, values)) in self.partners.iter().enumerate() {
                    term *= values[rows[n] * strides[n][0] + k * strides[n].get(1).unwrap_or(&0)];
                }
                let cell = &mut result[if self.samples() { position } else { at[0] * self.width + k }];
                *cell = [cell[0] + term, cell[1] + term.abs(), cell[2] + 1.0];
            }
        }
        result
    }

    /// Runs the kernel on these ranges, giving it only the parts of each array that it may touch.
    fn run(&self, rng: &mut TestRng, kernel: &Kernel, partners: &[Vec<u8>], cuts: &[usize]) -> Vec<u8> {
        let (first, width, size) = (&self.first, self.width, self.first.dtype().size());
        let packs: bool = rng.random();
        let mut place = |array: &[u8], elements: Option<Range<usize>>| {
            Window::new(array, size, elements.unwrap_or(0..array.len() / size), rng.random_range(0..16))
        };
        let cells = if self.samples() { first.stored() } else { first.shape()[0] * width };
        let mut result = vec![if kernel.adds() { 0 } else { 255 }; cells * size];
        for range in cuts.windows(2).map(|pair| pair[0]..pair[1]) {
            let scaled = |by: usize| range.start * by..range.end * by;
            let outermost = first.format().axes().next() == Some(usize::from(kernel.adds()));
            let entries = match first.format().name().as_deref() {
                Some("csr" | "csc") => {
                    Some([range.start, range.end].map(|row| first.index_arrays()[0].get(row)))
                }
                Some("dense") if outermost => {
                    Some([range.start, range.end].map(|row| row * first.shape()[1]))
                }
                _ => None,
            };
            let entries = entries.map(|[start, end]| start..end);
            let mut operands =
                vec![place(first.values().as_bytes(), entries.clone().filter(|_| !first.format().uniform))];
            for (n, partner) in partners.iter().enumerate() {
                operands.push(place(
                    partner,
                    (n == 0 && (kernel.adds() || self.samples())).then(|| scaled(width)),
                ));
            }
            let written = if kernel.adds() {
                0..cells
            } else {
                entries.filter(|_| self.samples()).unwrap_or(scaled(width))
            };
            let output = place(&result, Some(written.clone()));
            let indices = first.index_arrays().iter().map(|array| array.as_ptr().cast_mut());
            let mut arrays: Vec<_> =
                indices.chain(operands.iter().chain([&output]).map(|window| window.base)).collect();
            // Packing is asked for as if rows were read often.
            let packing = kernel.packing(|| usize::MAX).filter(|_| packs);
            let scratch = Window::new(
                &vec![255; packing.map_or(0, |it| it.bytes())],
                1,
                0..packing.map_or(0, |it| it.bytes()),
                0,
            );
            // SAFETY: the arrays are those of valid operands, and hold what this range may touch.
            unsafe {
                if let Some(packing) = packing {
                    packing.copy(arrays[packing.slot()], scratch.base, 0..packing.rows());
                    arrays[packing.slot()] = scratch.base;
                }
                packing.map_or(*kernel, |packing| packing.kernel).run(arrays.as_ptr(), range);
            }
            scratch.contents();
            result[written.start * size..written.end * size].copy_from_slice(output.contents());
        }
        result
    }

    pub fn check(&self, rng: &mut TestRng) {
        let dtype = self.first.dtype();
        let types: Vec<_> =
            [self.first.ty()].into_iter().chain(self.partners.iter().map(|it| &it.0)).collect();
        let partners: Vec<_> = self.partners.iter().map(|partner| encode(&partner.1, dtype)).collect();
        let epsilon = if dtype == DType::F32 { f32::EPSILON.into() } else { f64::EPSILON };
        let wanted = self.plain_loops();
        for set in InstructionSet::available() {
            let about = format!("{:?} of {}, width {}, on {set:?}", self.routine, types[0], self.width);
            let kernel = find_on(set, self.routine, &types)
                .unwrap_or_else(|| panic!("no kernel for {about}"))
                .tuned(0, 0.0);
            let (extent, granule) = (kernel.extent(), kernel.granule());
            let mut cuts: Vec<_> = (0..3).map(|_| rng.random_range(0..=extent / granule) * granule).collect();
            cuts.extend([0, extent]);
            cuts.sort();
            let whole = self.run(rng, &kernel, &partners, &[0, extent]);
            for (at, (got, [sum, magnitude, terms])) in
                decode(&whole, dtype).into_iter().zip(&wanted).enumerate()
            {
                assert!(
                    (got - sum).abs() <= (terms + 2.0) * epsilon * magnitude,
                    "{about}: cell {at} is {got}, not {sum}"
                );
            }
            assert!(
                whole == self.run(rng, &kernel, &partners, &cuts),
                "{about}: other bits in ranges {cuts:?}"
            );
        }
    }
}

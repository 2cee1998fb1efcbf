//! Turns the command line's words about one input into a tensor or a description.

use sparsegg::io::sparse_format;
use sparsegg::{DType, Description, Format, FormatSpec, Scalar, Tensor, TensorType, generate};

use crate::failure::{Failure, Outcome};
use crate::source::{self, Source};

#[derive(Clone)]
pub enum Input {
    Tensor(Tensor<'static>),
    /// Enough to plan with, but not to run.
    Described(Description),
}

/// How to store an input. The steps apply in this order, so that a format leaves out the new fill.
#[derive(Default)]
pub struct Storage {
    pub dtype: Option<DType>,
    pub fill: Option<Scalar>,
    pub format: Option<FormatSpec>,
}

impl Storage {
    pub fn parse(dtype: Option<&str>, fill: Option<&str>, format: Option<&str>) -> Outcome<Storage> {
        Ok(Storage {
            dtype: dtype.map(source::dtype).transpose()?,
            fill: fill.map(source::number).transpose()?,
            format: format.map(str::parse).transpose()?,
        })
    }

    /// Takes the format out if only the plan can apply it, since the program may read the input as a vector.
    pub fn defer_format(&mut self, input: &Input) -> Option<FormatSpec> {
        self.format.take_if(|_| matches!(input.ty().shape(), [1, _] | [_, 1]))
    }
}

impl Input {
    /// `name` seeds a generator that is given no seed, so that two inputs differ.
    pub fn load(name: &str, source: &Source) -> Outcome<Input> {
        let by_name = name.bytes().fold(0u64, |seed, byte| seed.wrapping_mul(257).wrapping_add(byte.into()));
        Ok(Input::Tensor(match source {
            Source::File(path) => sparsegg::io::read(path)?,
            Source::Number(value) => Tensor::number(*value),
            Source::Dense { shape, seed } => generate::dense(shape, seed.unwrap_or(by_name))?,
            Source::Uniform { shape, entries, seed } => {
                generate::uniform(shape, *entries, &sparse_format(shape, *entries), seed.unwrap_or(by_name))?
            }
            Source::PowerLaw { shape, entries, seed } => generate::power_law(
                shape,
                *entries,
                &sparse_format(shape, *entries),
                seed.unwrap_or(by_name),
            )?,
            Source::Stencil { grid } => generate::stencil(grid)?,
            Source::Described { shape, entries } => {
                let format =
                    entries.map_or(Format::dense(shape.len()), |entries| sparse_format(shape, entries));
                let entries = entries.map_or(u64::MAX, |entries| entries as u64);
                let ty = TensorType::new(shape, DType::F64, &format, Scalar::zero(DType::F64), entries)?;
                return Ok(Input::Described(Description::assumed(ty, entries)));
            }
        }))
    }

    pub fn stored(self, storage: &Storage) -> Outcome<Input> {
        let format = storage.format.as_ref().map(|format| format.for_rank(self.ty().rank())).transpose()?;
        Ok(match self {
            Input::Tensor(mut tensor) => {
                if let Some(dtype) = storage.dtype {
                    tensor = if tensor.is_weak() {
                        Tensor::scalar(tensor.item()?.cast(dtype))
                    } else {
                        tensor.cast(dtype)?
                    };
                }
                if let Some(fill) = storage.fill {
                    tensor = tensor.with_fill(fill)?;
                }
                Input::Tensor(format.map_or(Ok(tensor.clone()), |format| tensor.convert(&format))?)
            }
            Input::Described(Description { ty, statistics }) => {
                let dtype = storage.dtype.unwrap_or(ty.dtype());
                // Through a tensor, which refuses a fill that its type cannot hold.
                let example =
                    Tensor::scalar(Scalar::zero(dtype)).with_fill(storage.fill.unwrap_or(ty.fill()))?;
                let ty = TensorType::new(
                    ty.shape(),
                    dtype,
                    format.as_ref().unwrap_or(ty.format()),
                    example.fill(),
                    statistics.entries,
                )?;
                Input::Described(Description::assumed(ty, statistics.entries))
            }
        })
    }

    pub fn ty(&self) -> &TensorType {
        match self {
            Input::Tensor(tensor) => tensor.ty(),
            Input::Described(description) => &description.ty,
        }
    }

    pub fn tensor(&self, name: &str) -> Outcome<&Tensor<'static>> {
        match self {
            Input::Tensor(tensor) => Ok(tensor),
            Input::Described(_) => Err(Failure::OnlyDescribed(name.into())),
        }
    }

    pub fn description(&self) -> Outcome<Description> {
        Ok(match self {
            Input::Tensor(tensor) => Description::of(tensor)?,
            Input::Described(description) => description.clone(),
        })
    }
}

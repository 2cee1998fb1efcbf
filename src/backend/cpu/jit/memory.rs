//! Addresses, loads and stores, and the bounds checks of checked code.

use std::mem::offset_of;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I16, I64};
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Opcode, Type, Value};
use smallvec::SmallVec;

use super::emitter::{Emitter, Operand, Parts, register_type};
use super::runtime;
use crate::backend::cpu::sink::Sink;
use crate::element::{DType, Op, Reduction, Width};
use crate::ir::{Array, Cell, Expr};

/// Memory that generated code reads or writes.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub address: Value,
    pub offset: i32,
    pub flags: MemFlagsData,
}

impl Place {
    pub fn new(address: Value, offset: usize) -> Place {
        Place { address, offset: offset as i32, flags: MemFlagsData::new().with_notrap() }
    }

    pub fn after(self, bytes: usize) -> Place {
        Place { offset: self.offset + bytes as i32, ..self }
    }
}

pub(super) fn cell_size(cell: Cell) -> usize {
    match cell {
        Cell::Value(dtype) => dtype.size(),
        Cell::Index(width) => width.size(),
    }
}

fn integer_type(bytes: usize) -> Type {
    Type::int_with_byte_size(bytes as u16).expect("widths are powers of two")
}

impl Emitter<'_> {
    pub fn cell(&self, array: Array) -> Cell {
        self.declared.arrays[array.0 as usize].1
    }

    pub fn load(&mut self, array: Array, at: &Expr) -> Operand {
        let (cell, index) = (self.cell(array), self.scalar(at));
        let place = self.place(array, index, 1);
        self.read_cell(cell, place)
    }

    pub fn store(&mut self, array: Array, at: &Expr, value: &Expr, fold: Option<Reduction>) {
        let (cell, index) = (self.cell(array), self.scalar(at));
        let place = self.place(array, index, 1);
        let value = match (fold, value) {
            (Some(fold), _) => self.fold_into(fold, value, Self::value, |this| this.read_cell(cell, place)),
            // Writing a half rounds it, so once is enough.
            (None, Expr::Apply(Op::Cast(to), operand)) if *to != to.working() => {
                let value = self.value(&operand[0]);
                self.cast_unrounded(value, self.type_of(&operand[0]), *to)
            }
            (None, _) => self.value(value),
        };
        self.write_cell(cell, place, value);
    }

    /// Where `cells` cells from `index` on lie. Checked code stops here if they are out of bounds.
    pub fn place(&mut self, array: Array, index: Value, cells: usize) -> Place {
        let (number, size) = (array.0 as usize, cell_size(self.cell(array)));
        let mut place = self.indexed(self.bases[number], index, size);
        place.flags.set_readonly(!self.stored[number]);
        if self.checked {
            let (address, cells) = (self.address(place), self.integer(I64, cells as i64));
            self.check_bounds(array, address, cells);
        }
        place
    }

    /// The address of a run of cells, for a primitive.
    pub fn run(&mut self, array: Array, first: &Expr, cells: Value) -> Value {
        let index = self.scalar(first);
        let place = self.indexed(self.bases[array.0 as usize], index, cell_size(self.cell(array)));
        let address = self.address(place);
        if self.checked {
            self.check_bounds(array, address, cells);
        }
        address
    }

    pub fn address(&mut self, place: Place) -> Value {
        self.offset(place.address, place.offset.into())
    }

    /// `base + index * size`, grouped so that the terms from outside the innermost loop join the
    /// base there, and constants become the instruction's displacement.
    pub fn indexed(&mut self, base: Value, index: Value, size: usize) -> Place {
        const NEAR: i64 = 1 << 20;
        let (mut outer, mut inner, mut constant) = (None, None, 0);
        let mut pending: SmallVec<Value, 4> = [index].into();
        // An index that adds a variable to itself over and over has too many terms to list.
        let mut splits = 0..8;
        while let Some(term) = pending.pop() {
            let is_inner = term.as_u32() as usize >= self.loop_start;
            match (self.known(term), self.binary(term)) {
                (Some(known), _) if (-NEAR..NEAR).contains(&known) => constant += known,
                (_, Some((Opcode::Iadd, terms))) if is_inner && splits.next().is_some() => {
                    pending.extend(terms)
                }
                _ => {
                    let sum = if is_inner { &mut inner } else { &mut outer };
                    *sum = Some(sum.map_or(term, |sum| self.ins().iadd(sum, term)));
                }
            }
        }
        let address = [outer, inner].into_iter().flatten().fold(base, |address, cells| {
            let bytes = self.bytes(cells, size);
            self.ins().iadd(address, bytes)
        });
        Place { offset: (constant * size as i64) as i32, ..Place::new(address, 0) }
    }

    pub fn bytes(&mut self, cells: Value, size: usize) -> Value {
        if size == 1 { cells } else { self.ins().ishl_imm_u(cells, i64::from(size.ilog2())) }
    }

    pub fn get(&mut self, ty: Type, place: Place) -> Value {
        self.ins().load(ty, place.flags, place.address, place.offset)
    }

    pub fn put(&mut self, place: Place, value: Value) {
        self.ins().store(place.flags, value, place.address, place.offset);
    }

    pub fn read_cell(&mut self, cell: Cell, place: Place) -> Operand {
        match cell {
            Cell::Index(width) => {
                let Place { address, offset, flags } = place;
                Operand::from(match width {
                    Width::U8 => self.ins().uload8(I64, flags, address, offset),
                    Width::U16 => self.ins().uload16(I64, flags, address, offset),
                    Width::U32 => self.ins().uload32(flags, address, offset),
                    Width::U64 => self.get(I64, place),
                })
            }
            Cell::Value(dtype @ DType::Bool) => {
                let byte = self.get(register_type(dtype), place);
                self.is_nonzero(byte).into()
            }
            Cell::Value(dtype @ (DType::F16 | DType::BF16)) => {
                let bits = self.get(I16, place);
                self.decode_half(dtype, bits).into()
            }
            Cell::Value(dtype) => parts(dtype, place).map(|part| self.get(register_type(dtype), part)),
        }
    }

    pub fn write_cell(&mut self, cell: Cell, place: Place, value: Operand) {
        let (places, bits) = match cell {
            Cell::Index(width) => {
                (place.into(), self.resize_unsigned(integer_type(width.size()), value.re).into())
            }
            Cell::Value(dtype @ (DType::F16 | DType::BF16)) => {
                (place.into(), self.encode_half(dtype, value.re).into())
            }
            Cell::Value(dtype) => (parts(dtype, place), value),
        };
        places.zip(bits).map(|(place, bits)| self.put(place, bits));
    }

    fn check_bounds(&mut self, array: Array, address: Value, cells: Value) {
        let number = array.0 as usize;
        if number >= self.arguments {
            return;
        }
        let (table, known) = (self.field(offset_of!(Sink, bounds)), self.field(offset_of!(Sink, bounded)));
        let code = self.integer(I64, number as i64);
        let listed = self.less(code, known);
        self.require(listed, runtime::report_overrun as *const (), &[code]);
        let [low, high] = [0, 8].map(|offset| self.get(I64, Place::new(table, 16 * number + offset)));
        let bytes = self.bytes(cells, cell_size(self.cell(array)));
        let left = self.ins().isub(high, address);
        let inside = [(low, address), (address, high), (bytes, left)]
            .map(|(a, b)| self.ins().icmp(IntCC::UnsignedLessThanOrEqual, a, b));
        let inside = self.all(&inside);
        self.require(inside, runtime::report_overrun as *const (), &[code]);
    }

    pub fn all(&mut self, conditions: &[Value]) -> Value {
        conditions[1..].iter().fold(conditions[0], |all, &next| self.ins().band(all, next))
    }

    /// Unless the condition holds, calls `report` with the sink and the details, and ends the function.
    pub fn require(&mut self, condition: Value, report: *const (), details: &[Value]) {
        self.return_unless(condition, |this| this.call_rarely(report, &[&[this.sink], details].concat()));
    }

    pub fn return_unless(&mut self, condition: Value, before: impl FnOnce(&mut Self)) {
        let (failure, next) = (self.builder.create_block(), self.builder.create_block());
        self.builder.set_cold_block(failure);
        self.ins().brif(condition, next, &[], failure, &[]);
        self.enter(failure);
        before(self);
        self.ins().return_(&[]);
        self.enter(next);
    }

    /// A word of the sink.
    pub fn field(&mut self, offset: usize) -> Value {
        self.get(I64, Place::new(self.sink, offset))
    }

    pub fn set_field(&mut self, offset: usize, value: Value) {
        self.put(Place::new(self.sink, offset), value);
    }
}

fn parts(dtype: DType, place: Place) -> Parts<Place> {
    Parts {
        re: place,
        im: (dtype.is_complex() || dtype == DType::F128).then(|| place.after(dtype.size() / 2)),
    }
}

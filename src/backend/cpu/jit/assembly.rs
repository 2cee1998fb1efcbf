//! The statements that build a sparse result in a [`Sink`].

use std::mem::offset_of;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8, I64};
use cranelift_codegen::ir::{InstBuilder, Opcode, Value};
use cranelift_frontend::Variable;

use super::emitter::{Emitter, Operand, Parts};
use super::memory::{Place, cell_size};
use super::runtime;
use crate::backend::cpu::sink::{Layout, Sink};
use crate::element::{DType, Op, Width};
use crate::ir::{Assembly, Cell, Expr, Listing};

/// The part of the sink that lives in registers while the function runs.
#[derive(Clone, Copy)]
pub(super) struct Cursor {
    entries: Variable,
    coordinates: Variable,
    values: Variable,
    /// How many more `Append`s were reserved. Only checked code keeps count.
    room: Variable,
    workspace: Value,
    /// How many coordinates are in a sorted workspace's list.
    noted: Variable,
}

impl Emitter<'_> {
    fn assembly(&self) -> (&Assembly, Cursor) {
        self.declared.assembly.as_ref().zip(self.cursor).expect("the function has an assembly")
    }

    pub fn open_sink(&mut self) {
        if self.declared.assembly.is_none() {
            return;
        }
        let fields = [
            offset_of!(Sink, piece.size.entries),
            offset_of!(Sink, piece.coordinates.start),
            offset_of!(Sink, piece.values.start),
        ];
        let [entries, coordinates, values] = fields.map(|offset| {
            let value = self.field(offset);
            self.variable(value)
        });
        let (none, workspace) = (self.integer(I64, 0), self.field(offset_of!(Sink, workspace.start)));
        self.cursor = Some(Cursor {
            entries,
            coordinates,
            values,
            room: self.variable(none),
            workspace,
            noted: self.variable(none),
        });
    }

    pub fn close_sink(&mut self) {
        if let Some(cursor) = self.cursor {
            let entries = self.builder.use_var(cursor.entries);
            self.set_field(offset_of!(Sink, piece.size.entries), entries);
        }
    }

    pub fn reserve(&mut self, more: Value) {
        let (_, cursor) = self.assembly();
        let fits = |this: &mut Self| {
            let (capacity, entries) =
                (this.field(offset_of!(Sink, capacity.entries)), this.builder.use_var(cursor.entries));
            let free = this.ins().isub(capacity, entries);
            this.compare(Op::Le, more, free)
        };
        let grow = |this: &mut Self| {
            this.close_sink();
            this.call_rarely(runtime::grow_entries as *const (), &[this.sink, more]);
        };
        self.ensure(fits, grow);
        // Reading these afresh keeps them out of registers between one `Reserve`'s appends and the next's.
        for (variable, offset) in [
            (cursor.coordinates, offset_of!(Sink, piece.coordinates.start)),
            (cursor.values, offset_of!(Sink, piece.values.start)),
        ] {
            let start = self.field(offset);
            self.builder.def_var(variable, start);
        }
        if self.checked {
            let room = self.builder.use_var(cursor.room);
            let room = self.ins().smax(room, more);
            self.builder.def_var(cursor.room, room);
        }
    }

    /// Grows a buffer unless what is coming fits, and ends the function if it still does not.
    fn ensure(&mut self, fits: impl Fn(&mut Self) -> Value, grow: impl FnOnce(&mut Self)) {
        let enough = fits(self);
        self.rarely_unless(enough, |this| {
            grow(this);
            let enough = fits(this);
            this.return_unless(enough, |_| {});
            let resumed = this.builder.current_block().expect("a block is open");
            this.builder.set_cold_block(resumed);
        });
    }

    /// Writes the entry in any case, and keeps it by moving past it.
    pub fn append(&mut self, coordinate: Value, value: Operand, dtype: DType) {
        let (&Assembly { fill, width, .. }, cursor) = self.assembly();
        if self.checked {
            let room = self.builder.use_var(cursor.room);
            let reserved = self.ins().icmp_imm_s(IntCC::SignedGreaterThan, room, 0);
            self.require(reserved, runtime::report_unreserved as *const (), &[]);
            let room = self.offset(room, -1);
            self.builder.def_var(cursor.room, room);
        }
        self.check_coordinate(coordinate, self.last_level());
        let (value, entries) = (self.cast(value, dtype, fill.dtype()), self.builder.use_var(cursor.entries));
        for (buffer, cell, content) in [
            (cursor.coordinates, Cell::Index(width), coordinate.into()),
            (cursor.values, Cell::Value(fill.dtype()), value),
        ] {
            let start = self.builder.use_var(buffer);
            let place = self.indexed(start, entries, cell_size(cell));
            self.write_cell(cell, place, content);
        }
        let (parts, fill) = (fill.to_complex(), self.constant(fill));
        let differs = value.zip(fill).zip(Parts::pair(parts.re, parts.im)).map(|((value, fill), number)| {
            if number.is_nan() {
                self.compare(Op::Eq, value, value)
            } else {
                self.compare(Op::Ne, value, fill)
            }
        });
        let differs = differs.im.map_or(differs.re, |im| self.ins().bor(differs.re, im));
        if matches!(self.binary(value.re), Some((Opcode::Fadd | Opcode::Fsub, _))) {
            // Sums seldom cancel, and a predicted branch spares a merge's next step the wait for this one's value.
            let next = self.offset(entries, 1);
            self.builder.def_var(cursor.entries, next);
            self.rarely_unless(differs, |this| this.builder.def_var(cursor.entries, entries));
        } else {
            let next = self.count_if(entries, differs);
            self.builder.def_var(cursor.entries, next);
        }
    }

    fn count_if(&mut self, count: Value, condition: Value) -> Value {
        let step = self.indicator(I64, condition);
        self.ins().iadd(count, step)
    }

    pub fn close_fibre(&mut self, prefix: &[Expr]) {
        let (_, cursor) = self.assembly();
        let fits = |this: &mut Self| {
            let (fibres, capacity) = (
                this.field(offset_of!(Sink, piece.size.fibres)),
                this.field(offset_of!(Sink, capacity.fibres)),
            );
            this.less(fibres, capacity)
        };
        self.ensure(fits, |this| this.call_rarely(runtime::grow_fibres as *const (), &[this.sink]));
        let entries = self.builder.use_var(cursor.entries);
        let closed = self.field(offset_of!(Sink, closed));
        let filled = self.compare(Op::Ne, entries, closed);
        let words: Vec<Value> = prefix.iter().map(|coordinate| self.scalar(coordinate)).collect();
        if self.checked {
            // An empty fibre's coordinates are never used.
            let check =
                |this: &mut Self| words.iter().enumerate().for_each(|(k, &c)| this.check_coordinate(c, k));
            self.either(filled, check, |_| {});
        }
        // As with an entry, the fibre is written in any case and kept by moving past it.
        let fibres = self.field(offset_of!(Sink, piece.size.fibres));
        for (buffer, words) in [
            (offset_of!(Sink, piece.prefixes.start), &words[..]),
            (offset_of!(Sink, piece.ends.start), &[entries]),
        ] {
            let (start, first) = (self.field(buffer), self.ins().imul_imm_u(fibres, words.len() as i64));
            let place = self.indexed(start, first, size_of::<u64>());
            words.iter().enumerate().for_each(|(k, &word)| self.put(place.after(k * size_of::<u64>()), word));
        }
        let fibres = self.count_if(fibres, filled);
        self.set_field(offset_of!(Sink, piece.size.fibres), fibres);
        self.set_field(offset_of!(Sink, closed), entries);
    }

    pub fn scatter(&mut self, coordinate: &Expr, value: &Expr) {
        let (assembly, cursor) = self.assembly();
        let (layout, fold) = (Layout::of(assembly), assembly.fold);
        let coordinate = self.scalar(coordinate);
        self.check_coordinate(coordinate, self.last_level());
        let cell = Cell::Value(layout.identity.dtype());
        let place = self.in_workspace(layout.values, coordinate, cell);
        let value = &self.declared.cast(value.clone(), layout.identity.dtype());
        let total = self.fold_into(fold, value, Self::value, |this| this.read_cell(cell, place));
        self.write_cell(cell, place, total);
        let mark = self.integer(I8, Layout::MARK.into());
        if layout.listing == Listing::Sorted {
            // The coordinate is written in any case, and kept by moving past it.
            let (noted, byte) = (self.builder.use_var(cursor.noted), Cell::Index(Width::U8));
            let (listed, marked) = (
                self.in_workspace(layout.list, noted, Cell::Index(Width::U32)),
                self.in_workspace(layout.marks[0], coordinate, byte),
            );
            self.write_cell(Cell::Index(Width::U32), listed, coordinate.into());
            let marked = self.read_cell(byte, marked).re;
            let is_new = self.ins().icmp_imm_u(IntCC::Equal, marked, 0);
            let noted = self.count_if(noted, is_new);
            self.builder.def_var(cursor.noted, noted);
        }
        for (level, &marks) in layout.marks.iter().enumerate().filter(|_| layout.listing != Listing::Scanned)
        {
            let group = self.ins().ushr_imm_u(coordinate, level as i64 * i64::from(Layout::GROUP.ilog2()));
            let place = self.in_workspace(marks, group, Cell::Index(Width::U8));
            self.put(place, mark);
        }
    }

    pub fn drain(&mut self) {
        let (assembly, cursor) = self.assembly();
        let layout = Layout::of(assembly);
        let dtype = layout.identity.dtype();
        let (noted, none) = (self.builder.use_var(cursor.noted), self.integer(I64, 0));
        let count = self.call(runtime::list_scattered as *const (), &[self.sink, noted], &[I64])[0];
        self.builder.def_var(cursor.noted, none);
        self.reserve(count);
        self.region(|this, done| {
            let first = this.integer(I64, 0);
            let any = this.less(first, count);
            this.leave_unless(any, done);
            this.count(first, count, 1, |this, index| {
                let listed = this.in_workspace(layout.list, index, Cell::Index(Width::U32));
                let coordinate = this.read_cell(Cell::Index(Width::U32), listed).re;
                let place = this.in_workspace(layout.values, coordinate, Cell::Value(dtype));
                let (value, identity) =
                    (this.read_cell(Cell::Value(dtype), place), this.constant(layout.identity));
                this.write_cell(Cell::Value(dtype), place, identity);
                this.append(coordinate, value, dtype);
            });
        });
    }

    /// A cell of the array that starts `offset` bytes into the workspace.
    fn in_workspace(&mut self, offset: usize, index: Value, cell: Cell) -> Place {
        let (_, cursor) = self.assembly();
        // As a displacement the offset needs no register of its own.
        let near = if offset < 1 << 30 { offset } else { 0 };
        let base = self.offset(cursor.workspace, (offset - near) as i64);
        self.indexed(base, index, cell_size(cell)).after(near)
    }

    fn last_level(&self) -> usize {
        self.assembly().0.extents.len() - 1
    }

    fn check_coordinate(&mut self, coordinate: Value, level: usize) {
        if self.checked {
            let extent = self.integer(I64, self.assembly().0.extents[level] as i64);
            let inside = self.ins().icmp(IntCC::UnsignedLessThan, coordinate, extent);
            self.require(inside, runtime::report_coordinate as *const (), &[coordinate, extent]);
        }
    }
}

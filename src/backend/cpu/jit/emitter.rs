//! The state of one function's translation: its variables, constants and calls.

use cranelift_codegen::ir::types::{F32, F64, I8, I16, I32, I64};
use cranelift_codegen::ir::{
    Block, InstBuilder, InstructionData, MemFlagsData, Opcode, StackSlot, StackSlotData, StackSlotKind, Type,
    Value,
};
use cranelift_frontend::{FuncInstBuilder, FunctionBuilder, Variable};
use smallvec::SmallVec;

use super::Source;
use super::assembly::Cursor;
use super::machine::{Machine, TRAMPOLINE_ARGUMENTS};
use super::polling::Fuel;
use crate::element::{DType, Scalar};
use crate::ir::{Expr, Function, Stmt, Var};

/// One thing, or two for the parts of a complex number or the low and high words of an `F128`.
#[derive(Clone, Copy)]
pub(super) struct Parts<T> {
    pub re: T,
    pub im: Option<T>,
}

impl<T: Copy> Parts<T> {
    pub fn pair(re: T, im: T) -> Parts<T> {
        Parts { re, im: Some(im) }
    }

    pub fn map<U>(self, mut f: impl FnMut(T) -> U) -> Parts<U> {
        Parts { re: f(self.re), im: self.im.map(f) }
    }

    pub fn zip<U>(self, other: Parts<U>) -> Parts<(T, U)> {
        Parts { re: (self.re, other.re), im: self.im.zip(other.im) }
    }

    /// Both parts of what is known to be complex.
    pub fn split(self) -> (T, T) {
        (self.re, self.im.expect("the value is complex"))
    }
}

impl<T> From<T> for Parts<T> {
    fn from(re: T) -> Parts<T> {
        Parts { re, im: None }
    }
}

/// A value in registers. A `bool` is a byte of 0 or 1, or in a vector a mask, and a half is an `f32`.
pub(super) type Operand = Parts<Value>;

/// Where an IR variable's value is.
#[derive(Clone)]
pub(super) enum Slot {
    Undeclared,
    Fixed(Operand),
    Mutable(Parts<Variable>),
    /// An index that rises by one from lane to lane, given by its value in the first.
    Ramp(Value),
    /// A scalar for each lane.
    Lanes(SmallVec<Operand, 4>),
    /// One vector.
    Packed(Value),
}

pub(super) struct Emitter<'a> {
    pub builder: FunctionBuilder<'a>,
    pub machine: &'a Machine,
    /// The function's declarations, followed by those that rewriting its loops adds.
    pub declared: Function,
    /// How many of the arrays are the caller's. The rest are on the stack.
    pub arguments: usize,
    pub bases: Vec<Value>,
    pub stored: Vec<bool>,
    pub slots: Vec<Slot>,
    pub mutable: Vec<bool>,
    /// Which lane of a vector loop scalar code computes.
    pub lane: usize,
    /// Values numbered below this were defined before the innermost loop.
    pub loop_start: usize,
    /// Where a `Break` goes.
    pub exit: Option<Block>,
    pub sink: Value,
    pub cursor: Option<Cursor>,
    pub checked: bool,
    /// Set if the function polls for an interruption.
    pub fuel: Option<Fuel>,
    /// Stack buffers of strip-mined loops, which later loops reuse.
    pub strips: Vec<StackSlot>,
}

/// The register type of a value, or of each part of a complex one.
pub(super) fn register_type(dtype: DType) -> Type {
    match dtype {
        DType::Bool | DType::I8 => I8,
        DType::I16 => I16,
        DType::I32 => I32,
        DType::I64 | DType::F128 => I64,
        DType::F16 | DType::BF16 | DType::F32 | DType::C64 => F32,
        DType::F64 | DType::C128 => F64,
    }
}

impl<'a> Emitter<'a> {
    pub fn emit(mut builder: FunctionBuilder<'a>, machine: &'a Machine, source: &Source, checked: bool) {
        let entry = builder.create_block();
        builder.append_block_params_for_function_params(entry);
        builder.switch_to_block(entry);
        builder.seal_block(entry);
        let &[table, start, end, sink] = builder.block_params(entry) else {
            unreachable!("an entry has four parameters")
        };
        let Function { arrays, variables, assembly, body } = &source.function;
        let constant = MemFlagsData::trusted().with_readonly(true).with_can_move(true);
        let bases =
            (0..arrays.len() as i32).map(|k| builder.ins().load(I64, constant, table, 8 * k)).collect();
        let mut emitter = Emitter {
            builder,
            machine,
            declared: Function {
                arrays: arrays.clone(),
                variables: variables.clone(),
                assembly: assembly.clone(),
                body: Vec::new(),
            },
            arguments: arrays.len(),
            bases,
            stored: vec![false; arrays.len()],
            slots: vec![Slot::Undeclared; variables.len()],
            mutable: vec![false; variables.len()],
            lane: 0,
            loop_start: 0,
            exit: None,
            sink,
            cursor: None,
            checked,
            fuel: None,
            strips: Vec::new(),
        };
        Stmt::walk(body, &mut |statement| match statement {
            Stmt::Set(var, _) | Stmt::Accumulate(var, ..) => emitter.mutable[var.0 as usize] = true,
            _ => statement.stored().into_iter().for_each(|array| emitter.stored[array.0 as usize] = true),
        });
        emitter.declare(Var::START, start.into());
        emitter.declare(Var::END, end.into());
        emitter.open_sink();
        source.polling.into_iter().for_each(|polling| emitter.start_polling(polling));
        emitter.statements(body);
        emitter.close_sink();
        emitter.ins().return_(&[]);
        emitter.builder.finalize(machine.isa.frontend_config());
    }

    pub fn ins(&mut self) -> FuncInstBuilder<'_, 'a> {
        self.builder.ins()
    }

    pub fn type_of(&self, expr: &Expr) -> DType {
        self.declared.type_of(expr)
    }

    pub fn value_type(&self, value: Value) -> Type {
        self.builder.func.dfg.value_type(value)
    }

    pub fn definition(&self, value: Value) -> Option<InstructionData> {
        let graph = &self.builder.func.dfg;
        graph.value_def(value).inst().map(|instruction| graph.insts[instruction])
    }

    /// The operation and operands that made a value, if it had two.
    pub fn binary(&self, value: Value) -> Option<(Opcode, [Value; 2])> {
        let InstructionData::Binary { opcode, args } = self.definition(value)? else { return None };
        Some((opcode, args))
    }

    /// The value of a constant index.
    pub fn known(&self, index: Value) -> Option<i64> {
        let InstructionData::UnaryImm { imm, .. } = self.definition(index)? else { return None };
        Some(imm.bits())
    }

    /// A new IR variable, for rewriting a loop.
    pub fn fresh(&mut self, dtype: DType) -> Var {
        self.declared.variables.push((String::new(), dtype));
        self.slots.push(Slot::Undeclared);
        self.mutable.push(false);
        Var(self.slots.len() as u32 - 1)
    }

    pub fn bind(&mut self, var: Var, slot: Slot) -> Slot {
        std::mem::replace(&mut self.slots[var.0 as usize], slot)
    }

    pub fn declare(&mut self, var: Var, value: Operand) {
        let slot = if self.mutable[var.0 as usize] {
            Slot::Mutable(value.map(|part| self.variable(part)))
        } else {
            Slot::Fixed(value)
        };
        self.bind(var, slot);
    }

    /// A Cranelift variable that starts as `value`.
    pub fn variable(&mut self, value: Value) -> Variable {
        let variable = self.builder.declare_var(self.value_type(value));
        self.builder.def_var(variable, value);
        variable
    }

    pub fn read(&mut self, var: Var) -> Operand {
        let lane = self.lane;
        match self.slots[var.0 as usize] {
            Slot::Undeclared => unreachable!("{var:?} is used before it is declared"),
            Slot::Fixed(value) => value,
            Slot::Mutable(variables) => variables.map(|variable| self.builder.use_var(variable)),
            Slot::Ramp(first) => self.offset(first, lane as i64).into(),
            Slot::Lanes(ref values) => values[lane],
            Slot::Packed(vector) => {
                let value = self.ins().extractlane(vector, lane as u8);
                let is_mask = self.type_of(&var.into()) == DType::Bool;
                if is_mask { self.is_nonzero(value) } else { value }.into()
            }
        }
    }

    pub fn write(&mut self, var: Var, value: Operand) {
        let Slot::Mutable(variables) = self.slots[var.0 as usize] else {
            unreachable!("{var:?} is assigned before it is declared")
        };
        variables.zip(value).map(|(variable, part)| self.builder.def_var(variable, part));
    }

    pub fn constant(&mut self, value: Scalar) -> Operand {
        let (dtype, parts) = (value.dtype(), value.to_complex());
        let ty = register_type(dtype);
        match dtype {
            DType::F128 => {
                let [low, high] = value.to_quad().0;
                Parts::pair(low, high).map(|word| self.integer(ty, word as i64))
            }
            _ if dtype.is_complex() => Parts::pair(parts.re, parts.im).map(|part| self.number(ty, part)),
            _ if dtype.is_float() => self.number(ty, parts.re).into(),
            _ => self.integer(ty, value.to_i64()).into(),
        }
    }

    pub fn integer(&mut self, ty: Type, value: i64) -> Value {
        // Cranelift wants the bits above the type clear.
        self.ins().iconst(ty, value & (u64::MAX >> (64 - ty.bits())) as i64)
    }

    /// `value` in any scalar or vector type.
    pub fn number(&mut self, ty: Type, value: f64) -> Value {
        let lane = match ty.lane_type() {
            F32 => self.ins().f32const(value as f32),
            F64 => self.ins().f64const(value),
            integer => self.integer(integer, value as i64),
        };
        if ty.is_vector() { self.ins().splat(ty, lane) } else { lane }
    }

    pub fn number_like(&mut self, model: Value, value: f64) -> Value {
        self.number(self.value_type(model), value)
    }

    pub fn offset(&mut self, index: Value, by: i64) -> Value {
        if by == 0 { index } else { self.ins().iadd_imm_s(index, by) }
    }

    pub fn bitcast(&mut self, ty: Type, value: Value) -> Value {
        if self.value_type(value) == ty {
            return value;
        }
        let order = MemFlagsData::new().with_endianness(self.machine.isa.endianness());
        self.ins().bitcast(ty, order, value)
    }

    pub fn stack_slot(&mut self, bytes: usize) -> StackSlot {
        self.builder.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, bytes as u32, 4))
    }

    /// The address of new stack memory.
    pub fn stack_memory(&mut self, bytes: usize) -> Value {
        let slot = self.stack_slot(bytes);
        self.ins().stack_addr(I64, slot, 0)
    }

    pub fn pointer<T>(&mut self, target: *const T) -> Value {
        self.ins().iconst(I64, target.expose_provenance() as i64)
    }

    /// Calls an `extern "C"` function that takes these arguments and gives results of these types.
    pub fn call(&mut self, routine: *const (), arguments: &[Value], results: &[Type]) -> &[Value] {
        let types: Vec<Type> = arguments.iter().map(|&argument| self.value_type(argument)).collect();
        let signature = self.builder.import_signature(self.machine.signature(&types, results));
        let callee = self.pointer(routine);
        let call = self.ins().call_indirect(signature, callee, arguments);
        self.builder.inst_results(call)
    }

    /// Calls a function of words that returns nothing. This is slower than [`Self::call`], but
    /// costs nothing on the paths that avoid it.
    pub fn call_rarely(&mut self, routine: *const (), arguments: &[Value]) {
        let mut words = vec![self.pointer(routine)];
        words.extend(arguments);
        words.resize(1 + TRAMPOLINE_ARGUMENTS, self.integer(I64, 0));
        let signature = self.builder.import_signature(self.machine.trampoline_signature());
        let trampoline = self.pointer(self.machine.trampoline());
        self.ins().call_indirect(signature, trampoline, &words);
    }
}

//! Compiles the loop IR to machine code with Cranelift.
//!
//! A result never depends on how arrays are aligned, on whether the code is checked, or on where
//! an element falls in a loop's range: scalar code, vector code and the wide primitives round alike.

mod arithmetic;
mod assembly;
mod blocked_sum;
mod control;
mod convert;
mod emitter;
mod hoist;
mod machine;
mod memory;
mod polling;
mod quad;
mod real;
mod runtime;
mod segments;
#[cfg(test)]
mod tests;
mod vector;

use std::mem::ManuallyDrop;

use cranelift_codegen::ir::{Signature, types::I64};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Module, ModuleError, default_libcall_names};

use self::emitter::Emitter;
use self::machine::Machine;
pub use self::polling::Polling;
use super::sink::Sink;
use crate::{Result, interrupt, ir, pool};

/// A compiled function, valid while its [`Code`] lives.
///
/// `arrays` holds a base pointer for each of [`ir::Function::arrays`]. `sink` is made for the
/// function's assembly if it has one, and has been given bounds if the code is checked; with
/// neither, and no [`Polling`], it may be null. Ask [`Sink::check`] afterwards whether the function ran to its end.
pub type Entry = unsafe extern "C" fn(arrays: *const *mut u8, start: i64, end: i64, sink: *mut Sink);

/// Why there is no machine code.
#[derive(Clone, Debug, thiserror::Error)]
pub enum JitError {
    #[error("cannot generate code for this processor: {0}")]
    Unsupported(String),
    #[error("cannot generate machine code: {0}")]
    Failed(String),
}

impl From<ModuleError> for JitError {
    fn from(error: ModuleError) -> JitError {
        JitError::Failed(match error {
            // Only this form includes what Cranelift's verifier found.
            ModuleError::Compilation(cause) => format!("{cause:?}"),
            other => other.to_string(),
        })
    }
}

/// The machine code of some functions. Dropping it frees their memory.
pub struct Code {
    module: ManuallyDrop<JITModule>,
    entries: Vec<*const u8>,
}

// SAFETY: the entries point to immutable code that the module owns, and the module is `Send`.
unsafe impl Send for Code where JITModule: Send {}
// SAFETY: a shared reference never reaches the module.
unsafe impl Sync for Code {}

/// Cranelift cannot be interrupted within a function, and may take long over one with more statements.
const MAX_QUICK_STATEMENTS: usize = 200;

/// A function to compile.
#[derive(Clone)]
pub struct Source {
    pub function: ir::Function,
    pub polling: Option<Polling>,
}

/// Compiles functions that pass [`ir::Function::verify`].
///
/// `checked` code tests each access against [`Sink::set_bounds`] and each `Append` against the
/// reserved room, and stops at the first violation.
pub fn compile(sources: &[Source], checked: bool) -> Result<Code> {
    let is_large = |source: &Source| {
        let mut statement_count = 0;
        ir::Stmt::walk(&source.function.body, &mut |_| statement_count += 1);
        statement_count > MAX_QUICK_STATEMENTS
    };
    if !sources.iter().any(is_large) {
        return generate_code(sources, checked);
    }
    let sources = sources.to_vec();
    pool::run_detached(move || generate_code(&sources, checked))?
}

fn generate_code(sources: &[Source], checked: bool) -> Result<Code> {
    let machine = Machine::host()?;
    let signature = machine.signature(&[I64; 4], &[]);
    let mut code = Code::new(machine);
    code.define(sources, &signature, |builder, source| Emitter::emit(builder, machine, source, checked))?;
    interrupt::check()?;
    Ok(code)
}

impl Code {
    /// The function at this place in the list that was compiled.
    pub fn entry(&self, index: usize) -> Entry {
        // SAFETY: `compile` gave every function this signature.
        unsafe { std::mem::transmute::<*const u8, Entry>(self.entries[index]) }
    }

    fn new(machine: &Machine) -> Code {
        let builder = JITBuilder::with_isa(machine.isa.clone(), default_libcall_names());
        Code { module: ManuallyDrop::new(JITModule::new(builder)), entries: Vec::new() }
    }

    /// Makes one function from each source, unless it is interrupted after the first.
    fn define<T>(
        &mut self,
        sources: &[T],
        signature: &Signature,
        emit: impl Fn(FunctionBuilder, &T),
    ) -> Result<(), JitError> {
        let mut context = self.module.make_context();
        let mut scratch = FunctionBuilderContext::new();
        let mut ids = Vec::new();
        for source in sources
            .iter()
            .enumerate()
            .take_while(|&(done, _)| done == 0 || interrupt::check().is_ok())
            .map(|(_, source)| source)
        {
            let id = self.module.declare_anonymous_function(signature)?;
            context.func.signature = signature.clone();
            emit(FunctionBuilder::new(&mut context.func, &mut scratch), source);
            self.module.define_function(id, &mut context)?;
            context.clear();
            ids.push(id);
        }
        self.module.finalize_definitions()?;
        self.entries = ids.into_iter().map(|id| self.module.get_finalized_function(id)).collect();
        Ok(())
    }
}

impl Drop for Code {
    fn drop(&mut self) {
        // SAFETY: the module is taken once, and an `Entry` may not be called after its code is dropped.
        unsafe { ManuallyDrop::take(&mut self.module).free_memory() }
    }
}

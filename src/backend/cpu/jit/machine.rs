//! The processor that code is generated for.

use cranelift_codegen::ir::{AbiParam, InstBuilder, Signature, Type, types::I64};
use cranelift_codegen::isa::{CallConv, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use once_cell::race::OnceBox;

use super::{Code, JitError};

/// How many words a routine behind the trampoline may take.
pub(super) const TRAMPOLINE_ARGUMENTS: usize = 5;

pub(super) struct Machine {
    pub isa: OwnedTargetIsa,
    pub has_fma: bool,
    /// Whether Cranelift's float `select`, `fmin` and `fmax` branch or take long sequences here.
    pub prefers_masks: bool,
    /// Calls its first argument with the others and restores every register afterwards, so that
    /// a rare call costs the loops around it no spills.
    trampoline: Option<Code>,
}

impl Machine {
    pub fn host() -> Result<&'static Machine, JitError> {
        static HOST: OnceBox<Result<Machine, JitError>> = OnceBox::new();
        HOST.get_or_init(|| Box::new(Machine::detect())).as_ref().map_err(JitError::clone)
    }

    fn detect() -> Result<Machine, JitError> {
        let unsupported = |cause: &dyn ToString| JitError::Unsupported(cause.to_string());
        if !cfg!(all(target_endian = "little", any(target_arch = "x86_64", target_arch = "aarch64"))) {
            return Err(unsupported(&"it is neither x86-64 nor little-endian AArch64"));
        }
        let mut flags = settings::builder();
        for (name, value) in [
            ("opt_level", "speed"),
            ("enable_verifier", if cfg!(debug_assertions) { "true" } else { "false" }),
            ("unwind_info", "false"),
            ("enable_probestack", "true"),
            ("probestack_strategy", "inline"),
        ] {
            flags.set(name, value).expect("Cranelift has this setting");
        }
        let native = cranelift_native::builder().map_err(|cause| unsupported(&cause))?;
        let isa = native.finish(settings::Flags::new(flags)).map_err(|cause| unsupported(&cause))?;
        let (has_fma, prefers_masks) = (isa.has_native_fma(), cfg!(target_arch = "x86_64"));
        let mut machine = Machine { isa, has_fma, prefers_masks, trampoline: None };
        machine.trampoline = Some(machine.build_trampoline()?);
        Ok(machine)
    }

    /// The signature of an `extern "C"` function.
    pub fn signature(&self, parameters: &[Type], results: &[Type]) -> Signature {
        let describe = |types: &[Type]| types.iter().copied().map(AbiParam::new).collect();
        Signature {
            params: describe(parameters),
            returns: describe(results),
            call_conv: self.isa.default_call_conv(),
        }
    }

    pub fn trampoline(&self) -> *const () {
        self.trampoline.as_ref().expect("`detect` built it").entries[0].cast()
    }

    pub fn trampoline_signature(&self) -> Signature {
        Signature {
            call_conv: CallConv::PreserveAll,
            ..self.signature(&[I64; 1 + TRAMPOLINE_ARGUMENTS], &[])
        }
    }

    fn build_trampoline(&self) -> Result<Code, JitError> {
        let mut code = Code::new(self);
        code.define(&[()], &self.trampoline_signature(), |mut builder, ()| {
            let block = builder.create_block();
            builder.append_block_params_for_function_params(block);
            builder.switch_to_block(block);
            builder.seal_block(block);
            let words = builder.block_params(block).to_vec();
            let signature = builder.import_signature(self.signature(&[I64; TRAMPOLINE_ARGUMENTS], &[]));
            builder.ins().call_indirect(signature, words[0], &words[1..]);
            builder.ins().return_(&[]);
            builder.finalize(self.isa.frontend_config());
        })?;
        Ok(code)
    }
}

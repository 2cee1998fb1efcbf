"""Programs as functions of PyTorch tensors, which autograd can differentiate.

>>> layer = sparsegg.torch.function("Y[i,k] = relu(sum[j](A[i,j] * X[j,k]))")
>>> layer(A=A, X=X).sum().backward()
"""

import copy
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.autograd import forward_ad

from ._convert import amended, readable_type, type_name
from ._native import (
    Error,
    Options,
    Plan,
    Program,
    Tensor,
    build_pattern_program,
    evaluate,
    list_read_inputs,
    promote_like_torch,
    select_outputs,
    tensor,
)
from ._torch_arrays import check_storage, reject_tracing, run_eagerly
from ._torch_autograd import Call, Evaluate
from ._torch_sparse import FORMATS, Pack, Unpack, borrow_input, convert_result, is_sparse

__all__ = ["Function", "function", "with_values"]

_NUMBER_TYPES = {bool: "bool", int: "i64", float: "f64", complex: "c128"}
_TYPE_NAMES = {
    torch.float64: "f64",
    torch.float32: "f32",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.int64: "i64",
    torch.int32: "i32",
    torch.int16: "i16",
    torch.int8: "i8",
    torch.uint64: "i64",
    torch.uint32: "i64",
    torch.uint16: "i32",
    torch.uint8: "i16",
    torch.bool: "bool",
    torch.complex128: "c128",
    torch.complex64: "c64",
}


class _Request(NamedTuple):
    """All that a gradient's program and its formats depend on."""

    formats: tuple[tuple[str, str], ...]
    """Each input to differentiate by, and its format."""
    has_stored_zeros: bool
    is_joint: bool
    """Whether the program also gives its one output, a real number, whose seed is 1."""
    outputs: tuple[str, ...] = ()
    """The outputs to differentiate."""


class _Compiled:
    """A forward or gradient program, its plan, and the gradient programs derived from it."""

    def __init__(self, program: Program, constants: dict[str, Any], options: Options) -> None:
        self.program, self.constants, self.options = program, constants, options
        self.outputs, self.read_inputs = program.outputs, frozenset(list_read_inputs(program))
        self.plan: Plan | None = None
        self.derived: dict[_Request, _Compiled] = {}
        self.is_loss = False
        """Whether its last evaluation gave a single real number."""
        # The names that a gradient program adds, as in `Gradient`.
        self.gradients: dict[str, str] = {}
        self.seeds: dict[str, str] = {}
        self.masks: dict[str, str] = {}

    def iterate_plans(self) -> Iterator[Plan]:
        if self.plan is not None:
            yield self.plan
        for compiled in self.derived.values():
            yield from compiled.iterate_plans()

    def differentiate(
        self, formats: Mapping[str, str], outputs: Sequence[str], *, has_stored_zeros: bool, is_joint: bool
    ) -> "_Compiled":
        """The gradient of `outputs` by the inputs in `formats`, with each gradient in that format."""
        request = _Request(tuple(formats.items()), has_stored_zeros, is_joint, tuple(outputs))
        if request not in self.derived:
            gradient = select_outputs(self.program, outputs).gradient(
                list(formats),
                sparse=[name for name, format in formats.items() if format != "dense"],
                pattern_inputs=has_stored_zeros,
                always_seed=not is_joint,
                gradients_only=not is_joint,
            )
            inherited = self.options.settings.get("formats", {})
            all_formats = {name: inherited[name] for name in self.program.inputs if name in inherited}
            all_formats |= {gradient.gradients[name]: format for name, format in formats.items()}
            compiled = _Compiled(
                gradient.program, self.constants, amended(self.options, {}, formats=all_formats)
            )
            compiled.gradients, compiled.seeds, compiled.masks = gradient[1:]
            self.derived[request] = compiled
        return self.derived[request]

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        plan = self.plan
        if plan is None:
            options = amended(self.options, {"calls": 1000}, constant=self.constants)
            plan = self.plan = Plan(self.program, self.constants, options, True)
        # Unlike a call, this shares a constant's pattern with the result.
        results = plan.into({}, **inputs)
        return results if isinstance(results, dict) else {self.outputs[0]: results}

    def compute_pattern(
        self, output: str, inputs: Mapping[str, Any], masks: Mapping[str, Any], format: str
    ) -> Any:
        """The structural pattern of `output`. `masks` has the pattern of each input whose stored zeros count."""
        inputs = {**self.constants, **inputs}
        program = Program(build_pattern_program(self.program, inputs, output))
        numbered = {
            f"t{position}": masks.get(name, inputs[name]) for position, name in enumerate(self.program.inputs)
        }
        options = Options(threads=self.options.settings.get("threads"), formats={"pattern": format})
        pattern = evaluate(program, options, **{name: numbered[name] for name in program.inputs})
        # If nothing bounds a result that `formats` makes sparse, its pattern is a fill of true with no entries.
        return tensor(pattern.to_dense(), format) if isinstance(pattern, Tensor) and pattern.fill else pattern


class Function:
    """A program on PyTorch tensors. `function` makes one."""

    def __init__(self, program: str | Program, constant: Mapping[str, Any], options: Options) -> None:
        for name, value in constant.items():
            check_storage(name, value)
            if getattr(value, "requires_grad", False) or _has_tangent(value):
                raise Error(f"`{name}` is constant, so it cannot have a gradient")
        if constant:
            reject_tracing()
        # The plans are made later, by when the caller's values may have changed.
        constants = {name: _copy_constant(name, value) for name, value in constant.items()}
        self.__setstate__({"program": Program(program), "options": options, "_constants": constants})

    def __getstate__(self) -> dict[str, Any]:
        return {"program": self.program, "options": self.options, "_constants": self._constants}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        self.program: Program = state["program"]
        self.options: Options = state["options"]
        self._constants: dict[str, Any] = state["_constants"]
        self._compiled_by_types: dict[tuple[Any, ...], _Compiled] = {}
        self._compiled_by_text: dict[str, _Compiled] = {}

    @property
    def plans(self) -> list[Plan]:
        """The plans made so far, forward and backward."""
        return [plan for compiled in self._compiled_by_text.values() for plan in compiled.iterate_plans()]

    @run_eagerly
    def __call__(self, /, **inputs: Any) -> Any:
        """One output as it is, or several as a dict."""
        reject_tracing()
        for name, value in inputs.items():
            check_storage(name, value)
        compiled = self._compile(inputs)
        if _is_differentiated(inputs):
            results = _apply_differentiably(compiled, inputs)
        else:
            borrowed = {name: borrow_input(name, value) for name, value in inputs.items()}
            results = list(map(convert_result, compiled.run(borrowed).values()))
        return results[0] if len(results) == 1 else dict(zip(compiled.outputs, results, strict=True))

    def _compile(self, inputs: Mapping[str, Any]) -> _Compiled:
        """The program with the casts that PyTorch's promotion implies for these inputs."""
        types = {name: _describe_type(name, value) for name, value in inputs.items()}
        default_float = _TYPE_NAMES[torch.get_default_dtype()]
        key = (default_float, *types.items())
        if key not in self._compiled_by_types:
            types |= {name: _describe_type(name, value) for name, value in self._constants.items()}
            program = promote_like_torch(self.program, types, default_float)
            compiled = _Compiled(program, self._constants, self.options)
            self._compiled_by_types[key] = self._compiled_by_text.setdefault(str(program), compiled)
        return self._compiled_by_types[key]


def _describe_type(name: str, value: Any) -> tuple[str, bool]:
    """The element type that an input is read as, and whether the input is a Python number."""
    if type(value) in _NUMBER_TYPES or isinstance(value, int):
        return _NUMBER_TYPES.get(type(value), "i64"), True
    if isinstance(value, torch.Tensor):
        if value.dtype not in _TYPE_NAMES:
            raise Error(f"`{name}` has the element type {value.dtype}, which sparsegg lacks")
        return _TYPE_NAMES[value.dtype], False
    try:
        dtype = getattr(value, "dtype", None)
        return type_name(readable_type(dtype) if isinstance(dtype, np.dtype) else tensor(value).dtype), False
    except Error as error:
        raise Error(f"`{name}`: {error}") from None


def _copy_constant(name: str, value: Any) -> Any:
    """A sparse constant gets 32-bit indices where they suffice, in place of PyTorch's 64."""
    if not isinstance(value, torch.Tensor):
        return copy.deepcopy(value)
    return tensor(borrow_input(name, value.clone()), FORMATS.get(value.layout))


def _has_tangent(value: object) -> bool:
    is_dense = isinstance(value, torch.Tensor) and value.layout == torch.strided
    return is_dense and forward_ad.unpack_dual(value).tangent is not None


def _is_differentiated(inputs: Mapping[str, Any]) -> bool:
    """Whether a derivative of any mode may be taken. `torch.func` can hide that from `requires_grad`."""
    if torch._C._are_functorch_transforms_active() or any(map(_has_tangent, inputs.values())):
        return True
    return torch.is_grad_enabled() and any(
        getattr(value, "requires_grad", False) for value in inputs.values()
    )


def _apply_differentiably(compiled: _Compiled, inputs: Mapping[str, Any]) -> list[torch.Tensor]:
    """Autograd detects a later change to a dense tensor. It cannot for the other inputs, so those are copied."""
    tensors, patterns, others = {}, {}, {}
    for name, value in inputs.items():
        if is_sparse(value):
            tensors[name], patterns[name] = Unpack.apply(value, None, name)
        elif isinstance(value, torch.Tensor):
            tensors[name] = value
        else:
            others[name] = copy.deepcopy(value)
    joint_inputs = tuple(
        name for name in tensors if tensors[name].requires_grad and name in compiled.read_inputs
    )
    if torch._C._are_functorch_transforms_active():
        joint_inputs = ()
    call = Call(compiled, tuple(tensors), patterns, others, joint_inputs=joint_inputs)
    *outputs, record = Evaluate.apply(call, *tensors.values())
    return [
        Pack.apply(output, record.output_patterns[name], None)[0]
        if name in record.output_patterns
        else output
        for name, output in zip(compiled.outputs, outputs, strict=True)
    ]


def function(
    program: str | Program, options: Options | None = None, /, *, constant: Mapping[str, Any] | None = None
) -> Function:
    """A callable that runs a program on tensors given by keyword, and that autograd can differentiate.

    Tensors may be dense, COO, CSR or CSC. The gradient for a sparse one has its layout and its pattern.
    `constant` gives the inputs that never change and need no gradient, which calls then leave out.
    """
    return Function(program, constant or {}, options or Options())


@run_eagerly
def with_values(pattern: torch.Tensor, values: torch.Tensor, /) -> torch.Tensor:
    """The sparse tensor with a copy of these values on that one's pattern. Its gradient never becomes dense."""
    reject_tracing()
    check_storage("pattern", pattern)
    check_storage("values", values)
    if not is_sparse(pattern) or is_sparse(values) or values.shape != (pattern._nnz(),):
        raise Error("`pattern` must be sparse, and `values` a vector with an element for each of its entries")
    result: torch.Tensor = Pack.apply(values, pattern.detach(), None)[0]
    return result

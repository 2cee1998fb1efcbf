"""A program as an autograd function of dense tensors, where a sparse operand is its vector of values.

The backward pass is another such function, of the gradient program, so derivatives of any order follow.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import torch

from ._native import Error
from ._torch_arrays import from_array, is_differentiable, reject_tracing, run_eagerly, to_array
from ._torch_sparse import Pattern, choose_result_format, convert_result, split_sparse

if TYPE_CHECKING:
    from .torch import _Compiled


@dataclass(frozen=True)
class Call:
    """The arguments of one evaluation, apart from the tensors."""

    compiled: "_Compiled"
    tensor_names: tuple[str, ...]
    """The input that each tensor argument gives."""
    input_patterns: Mapping[str, Pattern]
    """The pattern of each tensor argument that is the values of a sparse input."""
    other_inputs: Mapping[str, Any]
    """The inputs that are not PyTorch tensors."""
    output_patterns: Mapping[str, Pattern] = field(default_factory=dict)
    """The outputs to sample on a given pattern. Any other sparse output gets its structural pattern."""
    joint_inputs: tuple[str, ...] = ()
    """The inputs whose gradients may be computed together with a scalar output."""


@dataclass(frozen=True)
class Record:
    """What an evaluation returns beside its tensors."""

    output_patterns: Mapping[str, Pattern]
    inputs_with_stored_zeros: frozenset[str]
    joint_gradients: Mapping[str, torch.Tensor] | None = None


def _build_gradient_call(
    call: Call, record: Record, by: Sequence[str], outputs: Sequence[str], is_joint: bool = False
) -> Call:
    """The call that differentiates `outputs`. Its tensors are those of `call`, then the seeds."""
    patterns = {name: call.input_patterns[name] for name in by if name in call.input_patterns}
    # An n by 1 or 1 by n input may serve as a vector, whose gradient cannot have a matrix format.
    formats = {
        name: own.format for name, own in patterns.items() if len(own.shape) != 2 or 1 not in own.shape
    }
    compiled = call.compiled.differentiate(
        {name: formats.get(name, "dense") for name in by},
        outputs,
        has_stored_zeros=not record.inputs_with_stored_zeros.isdisjoint(formats),
        is_joint=is_joint,
    )
    seed_patterns = {
        compiled.seeds[name]: own for name, own in record.output_patterns.items() if name in compiled.seeds
    }
    masks = {mask: patterns[name].build_mask() for name, mask in compiled.masks.items()}
    return Call(
        compiled,
        (*call.tensor_names, *compiled.seeds.values()),
        {**call.input_patterns, **seed_patterns},
        {**call.other_inputs, **masks},
        {compiled.gradients[name]: pattern for name, pattern in patterns.items()},
    )


def _run_call(call: Call, tensors: Sequence[torch.Tensor]) -> tuple[list[torch.Tensor], dict[str, Pattern]]:
    """Each output as a dense tensor, and the pattern of each that is the values of a sparse one."""
    inputs = dict(call.other_inputs)
    for name, array in zip(call.tensor_names, map(to_array, tensors), strict=True):
        inputs[name] = call.input_patterns[name].borrow(array) if name in call.input_patterns else array
    outputs, patterns = [], dict(call.output_patterns)
    for name, result in call.compiled.run(inputs).items():
        format = choose_result_format(result)
        if name not in patterns and format != "dense":
            masks = {input: pattern.build_mask() for input, pattern in call.input_patterns.items()}
            patterns[name] = split_sparse(call.compiled.compute_pattern(name, inputs, masks, format), format)[
                0
            ]
        outputs.append(
            from_array(patterns[name].sample(result)) if name in patterns else convert_result(result)
        )
    return outputs, patterns


def _apply_gradient_call(
    call: Call, tensors: Sequence[torch.Tensor], seeds: Mapping[str, torch.Tensor]
) -> dict[str, torch.Tensor]:
    """The gradient for each input, given the seed of each output."""
    gradients = Evaluate.apply(call, *tensors, *(seeds[output] for output in call.compiled.seeds))[:-1]
    return dict(zip(call.compiled.gradients, gradients, strict=True))


class Evaluate(torch.autograd.Function):
    """Returns the program's outputs, then a `Record`."""

    @staticmethod
    def forward(call: Call, *tensors: torch.Tensor) -> tuple[Any, ...]:
        reject_tracing()
        named, compiled = dict(zip(call.tensor_names, tensors, strict=True)), call.compiled
        record = Record(
            {}, frozenset(name for name in call.input_patterns if not to_array(named[name]).all())
        )
        if call.joint_inputs and compiled.is_loss:
            # A scalar's gradient only needs scaling later, so one plan can share the work of both.
            joint_call = _build_gradient_call(
                call, record, call.joint_inputs, compiled.outputs, is_joint=True
            )
            loss, *gradients = _run_call(joint_call, tensors)[0]
            if loss.is_floating_point():
                return loss, replace(
                    record, joint_gradients=dict(zip(call.joint_inputs, gradients, strict=True))
                )
        outputs, patterns = _run_call(call, tensors)
        compiled.is_loss = len(outputs) == 1 and outputs[0].ndim == 0 and outputs[0].is_floating_point()
        return *outputs, replace(record, output_patterns=patterns)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.call, *tensors = inputs
        *outputs, ctx.record = output
        named = zip(ctx.call.compiled.outputs, outputs, strict=True)
        ctx.output_types = {name: (own.shape, own.dtype) for name, own in named if is_differentiable(own)}
        ctx.mark_non_differentiable(*(own for own in outputs if not is_differentiable(own)))
        # A zero seed for an unused output would give NaN where that output's derivative is infinite.
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*tensors)
        ctx.save_for_forward(*tensors)

    @staticmethod
    @run_eagerly
    def backward(ctx: Any, *output_gradients: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        call, record, tensors = ctx.call, ctx.record, ctx.saved_tensors
        needs_gradient = zip(call.tensor_names, ctx.needs_input_grad[1:], strict=True)
        by = [name for name, is_needed in needs_gradient if is_needed and name in call.compiled.read_inputs]
        # PyTorch's complex seeds and gradients are the conjugates of the gradient program's.
        seeds = {
            name: (seed if seed.layout == torch.strided else seed.to_dense()).conj()
            for name, seed in zip(call.compiled.outputs, output_gradients[:-1], strict=True)
            if seed is not None
        }
        if not (by and seeds):
            return (None,) * (1 + len(tensors))
        if record.joint_gradients is not None and not torch.is_grad_enabled():
            (seed,) = seeds.values()
            gradients = {name: record.joint_gradients[name] * seed for name in by}
        else:
            gradients = _apply_gradient_call(
                _build_gradient_call(call, record, by, list(seeds)), tensors, seeds
            )
        return None, *(
            gradients[name].reshape(tensor.shape).conj().resolve_conj() if name in gradients else None
            for name, tensor in zip(call.tensor_names, tensors, strict=True)
        )

    @staticmethod
    @run_eagerly
    def jvp(ctx: Any, _: None, *input_tangents: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        """The gradient program is linear in its seeds, so its own gradient by them is the Jacobian's product."""
        # Joint gradients carry no tangents, which forward mode over the backward pass needs.
        ctx.record = replace(ctx.record, joint_gradients=None)
        call, record, types = ctx.call, ctx.record, ctx.output_types
        tangents = {
            name: tangent
            for name, tangent in zip(call.tensor_names, input_tangents, strict=True)
            if tangent is not None and is_differentiable(tangent) and name in call.compiled.read_inputs
        }
        results = {}
        first = (
            _build_gradient_call(call, record, list(tangents), list(types)) if tangents and types else None
        )
        if first is not None and first.compiled.seeds:
            seeds, gradients = first.compiled.seeds, first.compiled.gradients
            first_record = replace(record, output_patterns=first.output_patterns)
            second = _build_gradient_call(first, first_record, list(seeds.values()), first.compiled.outputs)
            # No result depends on the values of these seeds.
            ones = [torch.ones(types[name][0], dtype=types[name][1]) for name in seeds]
            second_seeds = {gradients[name]: tangent for name, tangent in tangents.items()}
            products = _apply_gradient_call(second, [*ctx.saved_tensors, *ones], second_seeds)
            results = {name: products[seed].reshape(types[name][0]) for name, seed in seeds.items()}
        results |= {
            name: torch.zeros(shape, dtype=dtype)
            for name, (shape, dtype) in types.items()
            if name not in results
        }
        return *map(results.get, call.compiled.outputs), None

    @staticmethod
    def vmap(
        info: Any, in_dims: Sequence[int | None], call: Call, *tensors: torch.Tensor
    ) -> tuple[tuple[Any, ...], tuple[int | None, ...]]:
        """Evaluates one element of the batch at a time, for `torch.func.jacrev`, `jacfwd` and `hessian`."""
        if info.batch_size == 0:
            raise Error("sparsegg.torch cannot be mapped over an empty batch")
        pairs = list(zip(tensors, in_dims[1:], strict=True))
        results = [
            Evaluate.apply(
                call, *(tensor if axis is None else tensor.select(axis, index) for tensor, axis in pairs)
            )
            for index in range(info.batch_size)
        ]
        *outputs, records = zip(*results, strict=True)
        names = frozenset[str]().union(*(record.inputs_with_stored_zeros for record in records))
        record = Record(records[0].output_patterns, names)
        return (*map(torch.stack, outputs), record), (*[0] * len(outputs), None)

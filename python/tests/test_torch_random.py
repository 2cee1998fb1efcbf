"""Random programs, layouts and types against the same computation on dense tensors in PyTorch."""

import operator
import os
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest

torch = pytest.importorskip("torch")
from sparsegg.torch import function, with_values  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:Sparse .*:UserWarning")

EXTENTS = {"i": 3, "j": 4, "k": 2}
INPUT_INDICES = {"A": "ij", "B": "jk", "C": "ij", "x": "j", "u": "i", "s": "", "n": "j"}
UNARY = {
    "-{}": operator.neg,
    "tanh({})": torch.tanh,
    "sin({})": torch.sin,
    "relu({})": torch.relu,
    "abs({})": torch.abs,
    "{}^2": lambda a: a**2,
    "{}^3 / 8": lambda a: a**3 / 8,
    "0.5 * {}": lambda a: 0.5 * a,
    "sqrt(1 + abs({}))": lambda a: (1 + a.abs()).sqrt(),
}
BINARY = {
    "{} * {}": operator.mul,
    "{1} * {0}": lambda a, b: b * a,
    "{} + {}": operator.add,
    "{} - {}": operator.sub,
    "{} / (2 + abs({}))": lambda a, b: a / (2 + b.abs()),
    "max({}, {})": torch.maximum,
    "where({0} > 0.3, {0}, {1})": lambda a, b: torch.where(a > 0.3, a, b),
    "select({} != 0, {})": lambda a, b: torch.where(a != 0, b, 0),
}
REDUCTIONS = {"sum": torch.sum, "max": torch.amax}


class Expression(NamedTuple):
    text: str
    indices: str
    evaluate: Callable
    """From the dense inputs to a tensor with an axis for each of `indices`."""


def align_axes(expression, inputs, indices):
    """Keeps a scalar zero-dimensional, since PyTorch promotes such tensors differently."""
    value = expression.evaluate(inputs)
    return (
        value.reshape([EXTENTS[index] if index in expression.indices else 1 for index in indices])
        if value.ndim
        else value
    )


def draw_expression(rng, depth):
    kind = rng.choice(["unary", "binary", "reduction"], p=[0.25, 0.55, 0.2]) if depth else "read"
    if kind == "read":
        name = rng.choice([*INPUT_INDICES, "A", "B"])
        indices = INPUT_INDICES[name]
        return Expression(
            f"{name}[{','.join(indices)}]" if indices else name, indices, operator.itemgetter(name)
        )
    left = draw_expression(rng, depth - 1)
    if kind == "reduction" and left.indices:
        name, axis = rng.choice([*REDUCTIONS, "sum"]), int(rng.integers(len(left.indices)))
        return Expression(
            f"{name}[{left.indices[axis]}]({left.text})",
            left.indices.replace(left.indices[axis], ""),
            lambda inputs: REDUCTIONS[name](left.evaluate(inputs), axis),
        )
    if kind == "unary":
        template = rng.choice(list(UNARY))
        return Expression(
            f"({template.format(left.text)})",
            left.indices,
            lambda inputs: UNARY[template](left.evaluate(inputs)),
        )
    right, template = draw_expression(rng, rng.integers(depth)), rng.choice(list(BINARY))
    indices = "".join(sorted({*left.indices, *right.indices}))
    return Expression(
        f"({template.format(left.text, right.text)})",
        indices,
        lambda inputs: BINARY[template](
            align_axes(left, inputs, indices), align_axes(right, inputs, indices)
        ),
    )


def draw_input(rng, name):
    """A parameter tensor, and the functions from it to sparsegg's input and to the equal dense tensor."""
    shape = [EXTENTS[index] for index in INPUT_INDICES[name]]
    if name == "n":
        return torch.tensor(rng.integers(-2, 3, shape)), torch.clone, torch.clone
    dtype = torch.float32 if rng.random() < 0.3 else torch.float64
    layout = (
        rng.choice(["dense", "transposed", "csr", "csc", "coo", "uncoalesced"])
        if len(shape) == 2
        else "dense"
    )
    if layout in ("dense", "transposed"):
        values = torch.tensor(rng.uniform(-1, 1, shape) * (rng.random(shape) < 0.8), dtype=dtype)
        return values, torch.clone if layout == "dense" else lambda own: own.T.contiguous().T, torch.clone
    if layout == "uncoalesced":
        coordinates = torch.tensor(rng.integers(0, shape, (7, 2)).T)
        pattern = torch.sparse_coo_tensor(coordinates, torch.ones(7), shape)
    else:
        mask = torch.tensor(rng.random(shape) < 0.6)
        coordinates = mask.T.nonzero().T.flip(0) if layout == "csc" else mask.nonzero().T
        pattern = mask.float().to_sparse(layout=getattr(torch, f"sparse_{layout}"))
    values = torch.tensor(
        rng.uniform(-1, 1, pattern._nnz()) * (rng.random(pattern._nnz()) < 0.8), dtype=dtype
    )
    return (
        values,
        lambda own: with_values(pattern, own),
        lambda own: own.new_zeros(shape).index_put(tuple(coordinates), own, accumulate=True),
    )


def compute_derivatives(call, parameters, seed):
    """The value, its gradients under a random cotangent, and a product with the Hessian."""
    generator = torch.Generator().manual_seed(seed)

    def draw_like(tensor):
        return torch.rand(tensor.shape, generator=generator).to(tensor.dtype)

    def differentiate(outputs, leaves, **options):
        terms = [(output * draw_like(output)).sum() for output in outputs]
        total = sum(terms) + sum(0 * leaf.sum() for leaf in leaves)
        return torch.autograd.grad(total, leaves, **options)

    leaves = [parameter.clone().requires_grad_() for parameter in parameters]
    value = call(*leaves)
    if not (leaves and value.is_floating_point()):
        return [value]
    gradients = differentiate([value], leaves, create_graph=True)
    return [value, *gradients, *differentiate(gradients, leaves)]


@pytest.mark.parametrize("seed", range(int(os.environ.get("SPARSEGG_TORCH_CASES", "8"))))
def test_random_programs_agree_with_dense_autograd(seed):
    rng = np.random.default_rng(seed)
    expression = draw_expression(rng, rng.integers(1, 4))
    layer = function(f"y[{','.join(expression.indices)}] = {expression.text}".replace("y[]", "y"))
    drawn = {name: draw_input(rng, name) for name in layer.program.inputs}
    varying = [name for name in drawn if name != "n"]

    def build_inputs(parameters, converter):
        values = {name: own[0] for name, own in drawn.items()} | dict(zip(varying, parameters, strict=True))
        return {name: drawn[name][converter](value) for name, value in values.items()}

    def call_actual(*parameters):
        return layer(**build_inputs(parameters, 1)).to_dense()

    def call_expected(*parameters):
        return expression.evaluate(build_inputs(parameters, 2))

    parameters = [drawn[name][0] for name in varying]
    actual, expected = (compute_derivatives(call, parameters, seed) for call in (call_actual, call_expected))
    is_single = any(tensor.dtype == torch.float32 for tensor in [*parameters, expected[0]]) or "n" in drawn
    tolerances = {"rtol": 1e-4, "atol": 1e-5} if is_single else {"rtol": 1e-10, "atol": 1e-12}
    torch.testing.assert_close(actual, expected, **tolerances, msg=lambda cause: f"{layer.program}\n{cause}")
    torch.testing.assert_close(call_actual(*parameters), expected[0], **tolerances)

"""An e-graph optimizer and compiler for sparse tensor programs.

>>> import numpy as np, sparsegg as sg
>>> sg.evaluate("y[i] = A[i,j] * x[j]", A=sg.tensor(np.eye(2), format="csr"), x=np.array([1.0, 2.0]))
array([1., 2.])
"""

from collections.abc import Iterable, Mapping
from typing import Any

from . import _scipy  # noqa: F401  (a fork during a later import could hang the child)
from ._einsum import einsum
from ._gradient import Gradient
from ._native import (
    DeviceTensor,
    Error,
    Options,
    Plan,
    Program,
    Tensor,
    __version__,
    evaluate,
    read,
    tensor,
    to_device,
    write,
)

__all__ = [
    "DeviceTensor",
    "Error",
    "Gradient",
    "Options",
    "Plan",
    "Program",
    "Tensor",
    "__version__",
    "compile",
    "einsum",
    "evaluate",
    "read",
    "tensor",
    "to_device",
    "write",
]


def compile(
    program: str | Program,
    inputs: Mapping[str, Any],
    /,
    constant: str | Iterable[str] = (),
    calls: int | None = None,
    formats: Mapping[str, str] | None = None,
    threads: int | None = None,
    device: str = "cpu",
    strict: bool = False,
    disable: str | Iterable[str] = (),
) -> Plan:
    """Plans and compiles a program for inputs like these.

    Args:
        constant: Inputs that will not change. The plan keeps its own copy, and calls do not pass them.
        calls: How often the plan will run. The default is 1,000 if any input is constant, and else 1.
        formats: The format to store an input in before planning, or to give an output.
        threads: The most to use. The default is `RAYON_NUM_THREADS`, or else all cores.
        device: `"cpu"` or `"cuda"`. On the GPU, results stay there if any input of the call is there.
        strict: Keeps the written grouping of sums and products.
        disable: Rules or groups of rules to leave out.
    """
    options = Options(
        constant=constant,
        calls=calls,
        formats=formats,
        threads=threads,
        device=device,
        strict=strict,
        disable=disable,
    )
    return Plan(program, dict(inputs), options)

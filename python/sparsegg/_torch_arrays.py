"""Dense PyTorch tensors as NumPy arrays and back, and the checks that make that conversion valid."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch.fx.experimental.proxy_tensor import get_proxy_mode
from torch.jit._trace import is_tracing

from ._convert import numpy_type
from ._native import Error

_TRACING_MESSAGE = (
    "sparsegg.torch cannot be traced, because the trace would record its result as a constant; "
    "call it eagerly, or under torch.compile without fullgraph"
)


_Callable = TypeVar("_Callable", bound=Callable[..., Any])


def run_eagerly(function: _Callable) -> _Callable:
    """Makes `torch.compile` call `function` between two graphs, and not trace it."""
    return cast(_Callable, torch.compiler.disable(function))


def reject_tracing() -> None:
    """Raises `Error` under `torch.jit.trace`, `make_fx` and `torch.export`, which see only PyTorch's operators."""
    if is_tracing() or get_proxy_mode() is not None:
        raise Error(_TRACING_MESSAGE)


def check_storage(name: str, value: object) -> None:
    """Raises `Error` if `value` stands for a tensor whose elements are not in this process's memory."""
    if isinstance(value, torch.fx.Proxy):
        raise Error(_TRACING_MESSAGE)
    if not isinstance(value, torch.Tensor):
        return
    if type(value).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise Error(f"`{name}` is a {type(value).__name__}, which has no elements that sparsegg can read")
    if not value.is_cpu:
        raise Error(f"`{name}` is on the device {value.device}, but must be on the CPU")


def to_array(dense: torch.Tensor) -> NDArray[Any]:
    """A view of the tensor's memory. `Tensor.numpy` would permanently mark its storage as not resizable."""
    dense = dense.detach().resolve_conj().resolve_neg()
    if dense._is_zerotensor():
        # Autograd passes such tensors for zero gradients, and they have no memory.
        dense = torch.zeros(dense.shape, dtype=dense.dtype)
    if dense.dtype == torch.bfloat16:
        return np.from_dlpack(dense.view(torch.int16)).view(numpy_type("bf16"))
    return np.from_dlpack(dense)


def from_array(array: Any) -> torch.Tensor:
    """A tensor over the array's memory, or over a copy if the array is read-only."""
    array = np.asarray(array)
    if not array.flags.writeable:
        array = array.copy()
    if array.dtype.kind == "V":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def is_differentiable(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()

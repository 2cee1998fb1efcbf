from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from typing import Any, Self, final

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._gradient import Gradient

__all__ = [
    "DeviceTensor",
    "Error",
    "Options",
    "Parts",
    "Plan",
    "Program",
    "Tensor",
    "__version__",
    "build_pattern_program",
    "evaluate",
    "list_read_inputs",
    "promote_like_torch",
    "read",
    "select_outputs",
    "split",
    "tensor",
    "to_device",
    "write",
]
__version__: str

class Error(ValueError): ...

@final
class Options:
    def __new__(
        cls,
        *,
        constant: str | Iterable[str] = (),
        calls: int | None = None,
        formats: Mapping[str, str] | None = None,
        threads: int | None = None,
        device: str = "cpu",
        strict: bool = False,
        disable: str | Iterable[str] = (),
    ) -> Self: ...
    @property
    def settings(self) -> dict[str, Any]: ...

@final
class DeviceTensor:
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def format(self) -> str: ...
    @property
    def address(self) -> int: ...
    def to_host(self) -> Any: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...
    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any: ...

@final
class Program:
    def __new__(cls, program: str | Program, /) -> Self: ...
    @property
    def inputs(self) -> list[str]: ...
    @property
    def outputs(self) -> list[str]: ...
    def gradient(
        self,
        by: str | Iterable[str],
        *,
        sparse: str | Iterable[str] | None = None,
        pattern_inputs: bool = False,
        always_seed: bool = False,
        gradients_only: bool = False,
    ) -> Gradient: ...

@final
class Plan:
    def __new__(
        cls, program: str | Program, inputs: dict[str, Any], options: Options, lazy: bool = False, /
    ) -> Self: ...
    def __call__(self, /, **inputs: Any) -> Any: ...
    def into(self, arrays: dict[str, NDArray[Any]], /, **inputs: Any) -> Any: ...
    @property
    def program(self) -> Program: ...
    @property
    def options(self) -> Options: ...
    @property
    def inputs(self) -> list[str]: ...
    @property
    def outputs(self) -> list[str]: ...
    def explain(self) -> str: ...
    def _repr_html_(self) -> str | None: ...
    def summary(self) -> dict[str, Any]: ...

@final
class Tensor:
    def __new__(
        cls,
        shape: Sequence[int],
        format: str,
        index_arrays: Sequence[ArrayLike],
        values: ArrayLike,
        fill: complex | np.generic | None = None,
    ) -> Self: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def ndim(self) -> int: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def format(self) -> str: ...
    @property
    def fill(self) -> np.generic: ...
    @property
    def nnz(self) -> int: ...
    @property
    def index_arrays(self) -> tuple[NDArray[np.unsignedinteger], ...]: ...
    @property
    def values(self) -> NDArray[Any]: ...
    def to_dense(self) -> NDArray[Any]: ...
    def to_scipy(self) -> Any: ...

@final
class Parts:
    def __new__(
        cls,
        shape: Sequence[int],
        format: str,
        index_arrays: Sequence[ArrayLike],
        values: ArrayLike,
        fill: complex | np.generic | None = None,
    ) -> Self: ...

def evaluate(program: str | Program, options: Options | None = None, /, **inputs: Any) -> Any: ...
def tensor(
    source: Any, /, format: str | None = None, fill: complex | np.generic | None = None, dtype: Any = None
) -> Tensor: ...
def read(path: str | PathLike[str], /) -> Tensor: ...
def to_device(source: Any, /) -> DeviceTensor: ...
def write(path: str | PathLike[str], source: Any, /) -> None: ...
def build_pattern_program(program: Program, inputs: dict[str, Any], output: str, /) -> str: ...
def list_read_inputs(program: Program, /) -> list[str]: ...
def promote_like_torch(
    program: Program, input_types: dict[str, tuple[str, bool]], default_float: str, /
) -> Program: ...
def select_outputs(program: Program, outputs: Sequence[str], /) -> Program: ...

_Piece = tuple[list[int], str, list[tuple[int, list[tuple[int, int]]]]]

def split(
    program: Program,
    inputs: Sequence[tuple[str, Any, Sequence[int], Sequence[Sequence[int]] | None]],
    options: Options,
    /,
) -> tuple[list[tuple[str, list[list[int]], str, list[_Piece]]], list[tuple[int, str, np.generic]]]: ...

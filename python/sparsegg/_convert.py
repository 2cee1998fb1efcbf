"""The native module's slow paths: values that it cannot read as they are."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._native import Error, Options, Parts

_NUMPY_NAMES = {
    "f64": "float64",
    "f32": "float32",
    "f16": "float16",
    "bf16": "bfloat16",
    "i64": "int64",
    "i32": "int32",
    "i16": "int16",
    "i8": "int8",
    "bool": "bool",
    "c128": "complex128",
    "c64": "complex64",
}
_OWN_NAMES = {theirs: ours for ours, theirs in _NUMPY_NAMES.items()}


def numpy_type(name: str) -> np.dtype[Any]:
    """NumPy's type for one of the language's."""
    if name != "bf16":
        return np.dtype(_NUMPY_NAMES[name])
    try:
        import ml_dtypes
    except ImportError:
        raise Error("NumPy has no bf16: install ml_dtypes, or cast the result with `f32(...)`") from None
    bfloat16: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return bfloat16


def type_name(dtype: Any) -> str:
    """The language's name for an element type, which may be given by that name or as NumPy takes it."""
    if isinstance(dtype, str) and dtype in _NUMPY_NAMES:
        return dtype
    try:
        dtype = np.dtype(dtype)
        return _OWN_NAMES[dtype.name]
    except (KeyError, TypeError):
        raise Error(f"{dtype} is not an element type; they are {', '.join(_NUMPY_NAMES)}") from None


def describe_ambiguity(dtype: Any) -> str | None:
    """Both readings of a type name that the language takes as a number of bits and NumPy as one of bytes."""
    theirs = {"i8": "int64", "f16": "longdouble"}.get(dtype) if isinstance(dtype, str) else None
    return theirs and f'"{dtype}" means {_NUMPY_NAMES[dtype]} to sparsegg and {theirs} to NumPy'


def readable_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The type that such elements are read as. Unsigned integers become the next wider signed ones."""
    return np.dtype(f"i{min(2 * dtype.itemsize, 8)}") if dtype.kind == "u" else numpy_type(type_name(dtype))


def amended(options: Options, defaults: dict[str, Any], **changes: Any) -> Options:
    return Options(**defaults | options.settings | changes)


def is_dask(value: object) -> bool:
    return hasattr(value, "__dask_graph__") and hasattr(value, "chunks")


def has_dask(inputs: Mapping[str, object] | None) -> bool:
    return any(map(is_dask, (inputs or {}).values()))


def readable_array(value: object) -> NDArray[Any]:
    """A plain array of one of the language's types, in the machine's byte order."""
    if is_dask(value):
        raise Error("only `evaluate` and `einsum` take Dask arrays")
    if isinstance(value, np.ma.MaskedArray):
        raise Error("a masked array would lose its mask; pass its `.filled(...)`")
    array = np.asarray(value)
    if array.dtype.kind in "OUS" and not isinstance(value, np.ndarray):
        raise Error(f"a tensor is an array, a number or a sparsegg.Tensor, not {type(value).__name__}")
    dtype = readable_type(array.dtype)
    if array.dtype.kind == "u" and array.dtype.itemsize == 8 and array.max(initial=0) >= 2**63:
        raise Error(f"uint64 is read as i64, which cannot hold {array.max()}")
    return array.astype(dtype, copy=False)


def readable(value: Any) -> NDArray[Any] | Parts:
    """The same, or the parts of an array from the package `sparse`."""
    if not type(value).__module__.startswith("sparse."):
        return readable_array(value)
    listed = value.asformat("coo")
    if listed.ndim == 0:
        return readable_array(listed.todense())
    return Parts(listed.shape, "coo", [[0, listed.nnz], *listed.coords], listed.data, listed.fill_value)


def index_array(value: object) -> NDArray[Any]:
    array = np.asarray(value)
    if array.ndim != 1:
        raise Error(f"an index array has one axis, not {array.ndim}")
    return np.ascontiguousarray(array, array.dtype.newbyteorder("=") if array.size else np.int32)


def shares_memory(first: NDArray[Any], second: NDArray[Any]) -> bool:
    """NumPy's own answer, which no subclass has a say in."""
    return np.shares_memory(np.asarray(first), np.asarray(second))


def may_overlap_itself(array: NDArray[Any]) -> bool:
    """False if each stride steps over all that the shorter ones reach."""
    array = np.asarray(array)
    reach = array.itemsize
    for stride, extent in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if extent > 1 and stride < reach:
            return array.size > 0
        reach += stride * (extent - 1)
    return False

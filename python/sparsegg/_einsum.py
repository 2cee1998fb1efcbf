"""NumPy's `einsum` as a program, with NumPy's element types, casting rules and memory order."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ._convert import describe_ambiguity, is_dask, numpy_type, readable_array, type_name
from ._einsum_subscripts import convert_sublists, parse_subscripts
from ._native import Error, Options, Tensor, evaluate

_CASTING_RULES = ("no", "equiv", "safe", "same_kind", "unsafe")
# The most summed axes that `_find_axis_order` gives NumPy a length of 2 for, which doubles its work each time.
_MAX_PROBED_AXES = 10


class CastingError(Error, TypeError):
    """A cast that `casting` forbids, for which NumPy raises `TypeError`."""


class _Translation(NamedTuple):
    program: str
    dtype: np.dtype[Any]
    """The type of the computation."""
    shape: tuple[int, ...]


def einsum(
    *arguments: Any,
    out: Any = None,
    dtype: Any = None,
    order: str | None = "K",
    casting: str = "safe",
    format: str | None = None,
    optimize: Any = None,
) -> Any:
    """`numpy.einsum` on dense and sparse operands, with subscripts or with sublists.

    `format` sets the result's format. `optimize` is accepted and ignored, since every call is optimized.
    """
    if not arguments:
        raise Error("einsum needs subscripts and operands")
    subscripts, operands = (
        (arguments[0], arguments[1:]) if isinstance(arguments[0], str) else convert_sublists(arguments)
    )
    order = "K" if order is None else str(order).upper()
    if order not in ("C", "F", "A", "K"):
        raise Error(f"`order` must be 'C', 'F', 'A' or 'K', not {order!r}")
    if casting not in _CASTING_RULES:
        raise Error(f"`casting` must be one of {', '.join(map(repr, _CASTING_RULES))}, not {casting!r}")
    if out is not None and not (isinstance(out, np.ndarray) and out.flags.writeable):
        raise Error("`out` must be a writable NumPy array")
    operands = list(map(_convert_operand, operands))
    shapes = tuple(tuple(operand.shape) for operand in operands)
    dtypes = tuple(operand.dtype for operand in operands)
    out_dtype = None if out is None else out.dtype
    translation = _translate(subscripts, shapes, dtypes, out_dtype, _parse_dtype(dtype), casting)
    if out is not None:
        _check_out_shape(out.shape, translation.shape)
        format = "dense"

    inputs = {
        f"operand{at}": _make_readable(operand, translation.dtype) for at, operand in enumerate(operands)
    }
    result = evaluate(
        translation.program, None if format is None else Options(formats={"result": format}), **inputs
    )
    if translation.dtype.kind == "u":
        result = _restore_unsigned(result, translation.dtype)
    if out is not None:
        np.copyto(out, result, casting="unsafe")
        return out
    if isinstance(result, np.ndarray) and result.ndim > 1 and format in (None, "dense"):
        axes = _choose_axis_order(subscripts, operands, order, result.ndim)
        return np.ascontiguousarray(result.transpose(axes)).transpose(np.argsort(axes))
    return result


def _convert_operand(operand: Any) -> Any:
    """An operand with a shape and a NumPy type. As in NumPy's `einsum`, a Python number is not weakly typed."""
    if hasattr(operand, "shape") and isinstance(getattr(operand, "dtype", None), np.dtype):
        return operand
    array = np.asarray(operand)
    # For anything but numbers, this raises the error that `evaluate` would.
    return array if array.dtype.kind == "u" else readable_array(operand)


def _parse_dtype(dtype: Any) -> np.dtype[Any] | None:
    """NumPy's reading of `dtype`, or the language's for a name that NumPy lacks."""
    if dtype is None:
        return None
    try:
        parsed: np.dtype[Any] = np.dtype(dtype)
    except TypeError:
        return numpy_type(type_name(dtype))
    if parsed.type is np.longdouble and (ambiguity := describe_ambiguity(dtype)):
        raise Error(f"`dtype` is ambiguous: {ambiguity}; write np.float16")
    return parsed


def _check_out_shape(out_shape: tuple[int, ...], shape: tuple[int, ...]) -> None:
    """An axis of length 1 broadcasts along `out`."""
    if len(out_shape) != len(shape) or any(
        own not in (1, other) for own, other in zip(shape, out_shape, strict=True)
    ):
        raise Error(f"the result has the shape {shape}, but `out` has {out_shape}")


def _resolve_dtype(
    dtypes: Sequence[np.dtype[Any]],
    out_dtype: np.dtype[Any] | None,
    dtype: np.dtype[Any] | None,
    casting: Any,
) -> np.dtype[Any]:
    """The type of the computation. NumPy reads `out` as well as writing it, so it is cast both ways."""
    named = {f"operand {at}": own for at, own in enumerate(dtypes)}
    if out_dtype is not None:
        named["`out`"] = out_dtype
    if dtype is None:
        try:
            dtype = np.result_type(*named.values())
        except TypeError:
            raise CastingError(
                f"the types {', '.join(map(str, named.values()))} have no common type"
            ) from None
    dtype = dtype.newbyteorder("=")
    casts = [(name, own, dtype) for name, own in named.items()]
    if out_dtype is not None:
        casts.append(("the result", dtype, out_dtype))
    for name, source, target in casts:
        if not np.can_cast(source, target, casting):
            raise CastingError(f"cannot cast {name} from {source} to {target} with casting={casting!r}")
    return dtype


def _write_subscripted(name: str, indices: Sequence[str]) -> str:
    return f"{name}[{','.join(indices)}]" if indices else name


@functools.lru_cache(maxsize=256)
def _translate(
    subscripts: str,
    shapes: tuple[tuple[int, ...], ...],
    dtypes: tuple[np.dtype[Any], ...],
    out_dtype: np.dtype[Any] | None,
    dtype: np.dtype[Any] | None,
    casting: str,
) -> _Translation:
    labels, result = parse_subscripts(subscripts, shapes)
    summed = sorted({label for own in labels for label in own} - set(result))
    # NumPy returns a view of a single operand that is not summed, whatever `dtype` and `casting` are.
    is_view = len(shapes) == 1 and not summed and out_dtype is None
    dtype = dtypes[0].newbyteorder("=") if is_view else _resolve_dtype(dtypes, out_dtype, dtype, casting)
    # Signed integers of the same width wrap to the same bits as unsigned ones.
    cast = type_name(np.dtype(f"i{dtype.itemsize}") if dtype.kind == "u" else dtype)

    axes = [list(zip(own, shape, strict=True)) for own, shape in zip(labels, shapes, strict=True)]
    extents = {label: extent for own in axes for label, extent in own if extent != 1}
    factors = []
    for at, pairs in enumerate(axes):
        # An axis of length 1 broadcasts, but not along a diagonal of its own operand.
        broadcast = extents.keys() - {label for label, extent in pairs if extent != 1}
        factor = _write_subscripted(
            f"operand{at}", ["0" if label in broadcast else label for label, _ in pairs]
        )
        if dtype.kind == "u" and dtypes[at].kind not in "biu":
            # A direct cast from floating point would saturate at the signed limit.
            factor = f"i64({factor})"
        factors.append(f"{cast}({factor})")
    value = " * ".join(factors)
    if summed:
        value = f"{cast}({_write_subscripted('any' if cast == 'bool' else 'sum', summed)}({value}))"
    shape = tuple(extents.get(label, 1) for label in result)
    return _Translation(f"{_write_subscripted('result', result)} = {value}", dtype, shape)


def _make_readable(operand: Any, dtype: np.dtype[Any]) -> Any:
    """Converts a `uint64` operand for a computation in `dtype`, since its values may not fit `i64`."""
    if operand.dtype.kind != "u" or operand.dtype.itemsize < 8:
        return operand
    return operand.astype(np.int64 if dtype.kind in "biu" else np.float64)


def _restore_unsigned(result: Any, dtype: np.dtype[Any]) -> Any:
    """Reinterprets signed integers. A `Tensor` has no unsigned type, so it gets the next wider signed one."""
    if is_dask(result):
        meta = _restore_unsigned(result._meta, dtype)
        return result.map_blocks(_restore_unsigned, dtype, meta=meta, dtype=meta.dtype)
    if isinstance(result, Tensor):
        return Tensor(result.shape, result.format, result.index_arrays, result.values.view(dtype))
    return result.astype(dtype)


def _choose_axis_order(subscripts: str, operands: Sequence[Any], order: str, rank: int) -> tuple[int, ...]:
    """The result's axes from the outermost in memory to the innermost."""
    are_dense = all(isinstance(operand, np.ndarray | np.generic) for operand in operands)
    if order == "K" and are_dense:
        return _find_axis_order(subscripts, tuple((operand.shape, operand.strides) for operand in operands))
    is_fortran = order == "F" or (
        order == "A" and are_dense and all(own.flags.f_contiguous for own in operands)
    )
    return tuple(range(rank))[:: -1 if is_fortran else 1]


@functools.lru_cache(maxsize=256)
def _find_axis_order(
    subscripts: str, layouts: tuple[tuple[tuple[int, ...], tuple[int, ...]], ...]
) -> tuple[int, ...]:
    """The order that NumPy picks for `order='K'`, from a call on small operands whose strides are ordered alike."""
    labels, result = parse_subscripts(subscripts, [shape for shape, _ in layouts])
    unprobed = sorted({label for own in labels for label in own} - set(result))[_MAX_PROBED_AXES:]
    probes = []
    for own, (shape, strides) in zip(labels, layouts, strict=True):
        extents = [
            min(extent, 1 if label in unprobed else 2) for label, extent in zip(own, shape, strict=True)
        ]
        magnitudes = sorted(
            {abs(stride) for stride, extent in zip(strides, extents, strict=True) if stride and extent > 1}
        )
        steps = [2 ** magnitudes.index(abs(stride)) if abs(stride) in magnitudes else 0 for stride in strides]
        probes.append(np.ndarray(extents, np.int8, np.zeros(sum(steps) + 1, np.int8), strides=steps))
    strides = np.einsum(subscripts, *probes).strides
    return tuple(sorted(range(len(result)), key=lambda axis: -strides[axis]))

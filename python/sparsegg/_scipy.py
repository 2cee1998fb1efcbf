"""SciPy's arrays in and out. SciPy is imported only once it is needed."""

import functools
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._native import Error


def imported_classes() -> tuple[type, ...] | None:
    """The bases of all its sparse classes, unless nobody can have made such an array yet."""
    module = sys.modules.get("scipy.sparse")
    bases = (vars(module).get(name) for name in ("sparray", "spmatrix") if module)
    return tuple(filter(None, bases)) or None


@functools.cache
def is_installed() -> bool:
    try:
        import scipy.sparse  # noqa: F401
    except ImportError:
        return False
    return True


def readable(array: Any) -> Any:
    """A DIA, LIL or DOK array in a format whose arrays the library has too."""
    if array.format == "dia":
        # SciPy's conversion trusts the offsets, and its constructor checks them.
        array = type(array)((array.data, array.offsets), shape=array.shape)
    if array.format == "lil":
        # Its conversion trusts the lists' lengths, and nothing checks them.
        lengths = list(map(len, array.rows))
        if len(lengths) != array.shape[0] or lengths != list(map(len, array.data)):
            raise Error("a lil array needs a list of columns for each row, and as many values")
    return array.tocoo() if array.format == "dok" else array.tocsr()


def _constructed(
    name: str, shape: tuple[int, ...], arrays: Sequence[NDArray[Any]], data: NDArray[Any]
) -> Any:
    import scipy.sparse

    parts = (data, tuple(arrays[1:])) if name == "coo" else (data, arrays[1], arrays[0])
    array = getattr(scipy.sparse, f"{name}_array")(parts, shape=shape)
    array.has_canonical_format = True
    return array


def _attributes(
    name: str, shape: tuple[int, ...], arrays: Sequence[NDArray[Any]], data: NDArray[Any]
) -> dict[str, Any]:
    if name == "coo":
        return {"_shape": shape, "data": data, "coords": tuple(arrays[1:])}
    return {"_shape": shape, "data": data, "indptr": arrays[0], "indices": arrays[1]}


@functools.cache
def _template(name: str) -> Any:
    """An array to take the flags from, if this SciPy has just those and the expected attributes."""
    if not is_installed():
        raise Error("SciPy is not installed")
    arrays = [np.array([0, 1]), *[np.array([0])] * (2 if name == "coo" else 1)]
    parts = name, (1, 1), arrays, np.ones((1, 1, 1) if name == "bsr" else 1)
    template = _constructed(*parts)
    state = {
        key for key, value in vars(template).items() if key != "maxprint" and not isinstance(value, bool)
    }
    return template if state == _attributes(*parts).keys() else None


def canonical(name: str, shape: tuple[int, ...], arrays: Sequence[NDArray[Any]], data: NDArray[Any]) -> Any:
    """An array over sorted parts without repeats. It skips the constructor, whose checks take tens of µs."""
    template = _template(name)
    if template is None:
        return _constructed(name, shape, arrays, data)
    array = object.__new__(type(template))
    array.__dict__ = vars(template) | _attributes(name, shape, arrays, data)
    return array

"""The check behind the `dtype` argument of `sparsegg.tensor`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._convert import describe_ambiguity, numpy_type, type_name
from ._native import Error, Tensor


def _find_changed_values(values: NDArray[Any], target: np.dtype[Any]) -> NDArray[Any]:
    """The integers that a cast to `target` changes, and the finite numbers outside an integer `target`'s range."""
    changed: NDArray[Any]
    if target.kind == "i":
        if values.dtype.kind != "i":
            values = np.trunc(values.real.astype(np.float64))
        limit = 2 ** (8 * target.itemsize - 1)
        changed = values[((values < -limit) | (values >= limit)) & np.isfinite(values)]
    elif values.dtype.kind == "i" and target.kind != "b":
        with np.errstate(over="ignore", invalid="ignore"):
            rounded = values.astype(target).real.astype(np.float64)
            changed = values[(rounded >= 2.0**63) | np.isinf(rounded) | (rounded.astype(np.int64) != values)]
    else:
        changed = values[:0]
    return changed


def check_cast(source: Tensor, dtype: Any) -> str:
    """The language's name for `dtype`. Raises `Error` if casting `source` to it would change an integer's value."""
    name = type_name(dtype)
    target = numpy_type(name)
    if target == source.dtype:
        return name
    for values in source.values, np.atleast_1d(source.fill):
        if (changed := _find_changed_values(values, target)).size:
            cause = f"a cast to {target.name} would change the value {changed[0]}"
            advice = "choose a wider `dtype`, or convert the source with `astype` first"
            raise Error("; ".join(filter(None, [cause, describe_ambiguity(dtype), advice])))
    return name

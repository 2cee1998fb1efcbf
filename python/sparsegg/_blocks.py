"""What Dask's workers do with blocks: cut them, join them and run programs on them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from dask.array.dispatch import concatenate_lookup
from numpy.typing import NDArray

from ._native import Error, Options, Tensor, evaluate, tensor

Ranges = Sequence[tuple[int, int]]


def run(program: str, options: Options, *operands: Any) -> Any:
    return evaluate(program, options, **{f"t{at}": operand for at, operand in enumerate(operands)})


def can_slice(block: Any) -> bool:
    is_scipy = type(block).__module__.startswith("scipy.")
    return isinstance(block, np.ndarray) or (is_scipy and block.format in ("csr", "csc"))


def _listed(block: Any) -> tuple[Tensor, list[NDArray[np.int64]]]:
    """A sparse block as a list of entries, and their coordinates on each axis."""
    listed = tensor(block, "coo")
    return listed, [coordinates.astype(np.int64) for coordinates in listed.index_arrays[1:]]


def _from_list(shape: Sequence[int], coordinates: Sequence[Any], values: NDArray[Any], fill: Any) -> Tensor:
    return Tensor(shape, "coo", [[0, len(values)], *coordinates], values, fill)


def cut(block: Any, shape: tuple[int, ...], ranges: Ranges) -> Any:
    """A window of a block that should have this shape."""
    if block.shape != shape:
        raise Error(f"a block has the shape {block.shape}, but its array's chunks say {shape}")
    if can_slice(block):
        return block[tuple(slice(*limits) for limits in ranges)]
    listed, coordinates = _listed(block)
    axes = list(zip(coordinates, ranges, strict=True))
    inside = np.logical_and.reduce([(low <= own) & (own < high) for own, (low, high) in axes])
    shifted = [own[inside] - low for own, (low, _) in axes]
    return _from_list([high - low for low, high in ranges], shifted, listed.values[inside], listed.fill)


def join(counts: Sequence[int], *blocks: Any) -> NDArray[Any]:
    """One dense array from a grid of blocks, which come in row-major order."""
    grid = np.empty(len(blocks), object)
    for at, block in enumerate(blocks):
        grid[at] = block if isinstance(block, np.ndarray) else tensor(block).to_dense()
    return np.block(grid.reshape(counts).tolist())


def concatenate(blocks: Sequence[Any], axis: int = 0) -> Tensor:
    """Lets `compute` put together the results that SciPy cannot hold."""
    listed, coordinates = zip(*map(_listed, blocks), strict=True)
    shape, fill = list(listed[0].shape), listed[0].fill
    if not all(np.array_equal(block.fill, fill, equal_nan=True) for block in listed):
        return tensor(np.concatenate([block.to_dense() for block in listed], axis), blocks[0].format, fill)
    shape[axis] = 0
    for block, own in zip(listed, coordinates, strict=True):
        own[axis] += shape[axis]
        shape[axis] += block.shape[axis]
    joined = [np.concatenate(pieces) for pieces in zip(*coordinates, strict=True)]
    values = np.concatenate([block.values for block in listed])
    return tensor(_from_list(shape, joined, values, fill), blocks[0].format)


concatenate_lookup.register(Tensor, concatenate)

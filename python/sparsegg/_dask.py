"""`evaluate` on Dask arrays. The library splits the program, and this turns each piece into a task."""

import bisect
import copy
import itertools
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import DataNode, Task, TaskRef

from . import _blocks
from ._convert import amended, is_dask, numpy_type
from ._native import Error, Options, Program, Tensor, split, tensor


class _Layer:
    """The tasks of one pass."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.tasks: dict[Any, Any] = {}
        self.reads: set[str] = set()

    def add(self, function: Any, *arguments: Any, key: Any = None) -> TaskRef:
        key = key or (f"{function.__name__}-{self.name}", len(self.tasks))
        self.tasks[key] = Task(key, function, *arguments)
        return TaskRef(key)

    def hold(self, value: Any) -> TaskRef:
        key = (f"data-{self.name}", len(self.tasks))
        self.tasks[key] = DataNode(key, value)
        return TaskRef(key)


class _Chunked:
    """A Dask array, or a pass's result."""

    def __init__(self, name: str, chunks: Sequence[Sequence[int]]) -> None:
        self.name = name
        self.bounds = [[0, *itertools.accumulate(lengths)] for lengths in chunks]

    def window(self, ranges: _blocks.Ranges, layer: _Layer) -> TaskRef:
        layer.reads.add(self.name)
        axes = [list(_overlaps(bounds, *limits)) for bounds, limits in zip(self.bounds, ranges, strict=True)]
        parts = []
        for overlap in itertools.product(*axes):
            block, shape, inside = zip(*overlap, strict=True) if overlap else ((), (), ())
            part = TaskRef((self.name, *block))
            is_whole = inside == tuple((0, length) for length in shape)
            parts.append(part if is_whole else layer.add(_blocks.cut, part, shape, inside))
        return parts[0] if len(parts) == 1 else layer.add(_blocks.join, tuple(map(len, axes)), *parts)


def _overlaps(bounds: list[int], low: int, high: int) -> Iterator[tuple[int, int, tuple[int, int]]]:
    """The number, length and overlap of each chunk that meets `low:high`, or of one if none does."""
    first = min(bisect.bisect_right(bounds, low), len(bounds) - 1) - 1
    for at in range(first, max(bisect.bisect_left(bounds, high), first + 1)):
        start, end = bounds[at], bounds[at + 1]
        yield at, end - start, (max(low, start) - start, min(high, end) - start)


class _Local:
    """An input in this process's memory. The graph holds just the windows that pieces read."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def window(self, ranges: _blocks.Ranges, layer: _Layer) -> TaskRef:
        is_whole = all(limits == (0, extent) for limits, extent in zip(ranges, self.value.shape, strict=True))
        return layer.hold(self.value if is_whole else _blocks.cut(self.value, self.value.shape, ranges))


def _in_memory(name: str, value: Any) -> Any:
    """A copy that can be cut. The graph runs later, by when the caller may have changed `value`."""
    try:
        checked = tensor(value)
    except Error as error:
        raise Error(f"`{name}`: {error}") from None
    if _blocks.can_slice(value):
        return value.copy()
    return copy.deepcopy(checked) if checked.index_arrays else checked.to_dense()


def _source(name: str, value: Any) -> _Chunked | _Local:
    if not is_dask(value):
        return _Local(_in_memory(name, value))
    if np.isnan(value.shape).any():
        raise Error(f"`{name}` has chunks of unknown size; call its `compute_chunk_sizes()` first")
    return _Chunked(value.name, value.chunks)


def _describe(name: str, value: Any, source: _Chunked | _Local) -> tuple[str, Any, Sequence[int], Any]:
    if isinstance(source, _Local):
        return name, value, source.value.shape, None
    return name, value._meta, value.shape, value.chunks


def _meta(rank: int, dtype: str, format: str, fill: np.generic) -> Any:
    """An empty block of the kind that a result in this format has."""
    empty = tensor(np.empty((0,) * rank, numpy_type(dtype)), format, fill) if rank else None
    if empty is None or not empty.index_arrays:
        return np.empty((0,) * rank, numpy_type(dtype))
    try:
        return empty.to_scipy() if rank == 2 else empty
    except Error:
        return empty


def evaluate(text: str | Program, options: Options | None, inputs: dict[str, Any]) -> Any:
    program, options = Program(text), options or Options()
    sources = {name: _source(name, value) for name, value in inputs.items()}
    described = [_describe(name, inputs[name], source) for name, source in sources.items()]
    passes, outputs = split(program, described, options)
    # Dask runs a task on each core already.
    usual = amended(options, {"threads": 1}, constant=None, formats=None)
    last = {at: amended(usual, {}, formats={"result": format}) for at, format, _ in outputs}

    token = tokenize(str(program), options.settings, inputs)
    graph = HighLevelGraph.merge(*(value.__dask_graph__() for value in inputs.values() if is_dask(value)))
    layers, dependencies = dict(graph.layers), dict(graph.dependencies)
    tensors = [sources[name] for name in program.inputs]
    for at, (_, chunks, merge, pieces) in enumerate(passes):
        layer = _Layer(f"sparsegg{at}-{token}")
        wanted = dict.fromkeys(
            (number, tuple(ranges)) for *_, windows in pieces for number, ranges in windows
        )
        found = {(number, ranges): tensors[number].window(ranges, layer) for number, ranges in wanted}
        for chunk, group in itertools.groupby(pieces, lambda piece: piece[0]):
            calls = deque(
                (sys.intern(piece), [found[number, tuple(ranges)] for number, ranges in windows])
                for _, piece, windows in group
            )
            while len(calls) > 1:
                pair = calls.popleft(), calls.popleft()
                calls.append(
                    (merge, [layer.add(_blocks.run, text, usual, *operands) for text, operands in pair])
                )
            layer.add(_blocks.run, calls[0][0], last.get(at, usual), *calls[0][1], key=(layer.name, *chunk))
        layers[layer.name], dependencies[layer.name] = MaterializedLayer(layer.tasks), layer.reads
        tensors.append(_Chunked(layer.name, chunks))

    graph, results = HighLevelGraph(layers, dependencies), {}
    for name, (at, format, fill) in zip(program.outputs, outputs, strict=True):
        dtype, chunks = passes[at][:2]
        meta = _meta(len(chunks), dtype, format, fill)
        results[name] = da.Array(graph, f"sparsegg{at}-{token}", tuple(map(tuple, chunks)), meta=meta)
        if isinstance(meta, Tensor):
            # Dask replaces a sample that it cannot slice.
            results[name]._meta = meta
    return results if len(results) > 1 else results.popitem()[1]

"""Sparse PyTorch tensors as a fixed pattern and a dense vector of values, which autograd differentiates by."""

from dataclasses import dataclass, replace
from typing import Any, NoReturn, Self

import numpy as np
import torch
from numpy.typing import NDArray

from ._native import Error, Parts, Tensor, tensor
from ._torch_arrays import from_array, is_differentiable, reject_tracing, run_eagerly, to_array

FORMATS = {torch.sparse_coo: "coo", torch.sparse_csr: "csr", torch.sparse_csc: "csc"}
_LAYOUTS = {format: layout for layout, format in FORMATS.items()}


def is_sparse(value: object) -> bool:
    return isinstance(value, torch.Tensor) and value.layout != torch.strided


@dataclass(frozen=True, eq=False)
class Pattern:
    """The coordinates of a sparse tensor's entries, in storage order."""

    format: str
    shape: tuple[int, ...]
    arrays: tuple[NDArray[Any], ...]
    """The index arrays, as `Parts` takes them."""
    index_dtype: np.dtype[Any]
    """The type of the indices in a PyTorch tensor with this pattern."""
    is_canonical: bool
    """Whether the entries are known to be sorted and free of repeats."""

    def copy(self) -> Self:
        return replace(self, arrays=tuple(array.copy() for array in self.arrays))

    def borrow(self, values: NDArray[Any]) -> Parts:
        return Parts(self.shape, self.format, self.arrays, values)

    def build_mask(self) -> Parts:
        """The `bool` tensor that is true on this pattern."""
        return Parts(self.shape, f"{self.format} uniform", self.arrays, np.ones(1, bool))

    def build_tensor(self, values: torch.Tensor, *, shares_indices: bool = False) -> torch.Tensor:
        """The sparse tensor over `values`. Unless `shares_indices` is set, it has its own copy of the indices."""
        arrays = [np.stack(self.arrays[1:])] if self.format == "coo" else self.arrays
        indices = [
            from_array(array.astype(self.index_dtype, copy=False))
            if shares_indices
            else _copy_to_tensor(array, self.index_dtype)
            for array in arrays
        ]
        if self.format == "coo":
            return torch.sparse_coo_tensor(
                indices[0], values, self.shape, check_invariants=False, is_coalesced=self.is_canonical
            )
        return torch.sparse_compressed_tensor(
            indices[0], indices[1], values, self.shape, layout=_LAYOUTS[self.format], check_invariants=False
        )

    def sample(self, source: Any) -> NDArray[Any]:
        """The elements of a dense array or a sparse tensor at this pattern's entries."""
        if isinstance(source, np.ndarray):
            sampled: NDArray[Any] = source.reshape(self.shape)[self._compute_coordinates()]
            return sampled
        pattern, values = split_sparse(source, self.format)
        if all(map(np.array_equal, pattern.arrays, self.arrays)):
            return values
        stored_keys, keys = pattern._compute_keys(), self._compute_keys()
        positions = np.searchsorted(stored_keys, keys)
        positions[np.append(stored_keys, -1)[positions] != keys] = len(stored_keys)
        return np.append(values, np.zeros(1, values.dtype))[positions]

    def _compute_coordinates(self) -> tuple[NDArray[np.int64], ...]:
        positions, *inner = (array.astype(np.int64, copy=False) for array in self.arrays)
        if self.format == "coo":
            return tuple(inner)
        outer = np.repeat(np.arange(len(positions) - 1), np.diff(positions))
        return (outer, *inner) if self.format == "csr" else (*inner, outer)

    def _compute_keys(self) -> NDArray[np.int64]:
        """Each entry's offset in a dense array, which ascends in canonical order. PyTorch's shapes fit `int64`."""
        order: Any = "F" if self.format == "csc" else "C"
        return np.ravel_multi_index(self._compute_coordinates(), self.shape, order=order)


def _copy_to_tensor(array: NDArray[Any], dtype: np.dtype[Any]) -> torch.Tensor:
    """A copy in PyTorch's own memory, which in-place operations on a sparse tensor can resize."""
    return from_array(array.astype(dtype, copy=False)).clone()


def view_sparse(name: str, sparse: torch.Tensor) -> tuple[Pattern, NDArray[Any]]:
    """The pattern and values of a sparse PyTorch tensor, unchecked and over its own memory."""
    if sparse.layout not in FORMATS or not 0 < sparse.sparse_dim() == sparse.ndim:
        raise Error(f"`{name}` must be dense, or COO, CSR or CSC with neither batch nor dense dimensions")
    sparse, is_coo = sparse.detach(), sparse.layout == torch.sparse_coo
    if is_coo:
        arrays, values = (np.array([0, sparse._nnz()]), *to_array(sparse._indices())), sparse._values()
    elif sparse.layout == torch.sparse_csr:
        arrays, values = (to_array(sparse.crow_indices()), to_array(sparse.col_indices())), sparse.values()
    else:
        arrays, values = (to_array(sparse.ccol_indices()), to_array(sparse.row_indices())), sparse.values()
    is_canonical = is_coo and sparse.is_coalesced()
    pattern = Pattern(FORMATS[sparse.layout], tuple(sparse.shape), arrays, arrays[-1].dtype, is_canonical)
    return pattern, to_array(values)


def split_sparse(source: Any, format: str) -> tuple[Pattern, NDArray[Any]]:
    """The canonical pattern and the values of a sparse result, or of `Parts`, in one of PyTorch's formats."""
    if isinstance(source, Tensor | Parts) or format == "coo" or source.format != format:
        source = tensor(source, format)
        arrays, values = source.index_arrays, source.values
    else:
        arrays, values = (source.indptr, source.indices), source.data
    is_wide = format == "coo" or arrays[-1].itemsize == 8 or max(*source.shape, len(values)) >= 2**31
    return Pattern(format, source.shape, arrays, np.dtype("i8" if is_wide else "i4"), True), values


def borrow_input(name: str, value: Any) -> Any:
    """What the native module reads `value` as. Nothing is copied."""
    if is_sparse(value):
        pattern, values = view_sparse(name, value)
        return pattern.borrow(values)
    return to_array(value) if isinstance(value, torch.Tensor) else value


def choose_result_format(result: Any) -> str:
    """CSR or COO for a sparse result, and `dense` for any other, or one whose absent entries are not zero."""
    if isinstance(result, Tensor):
        return "coo" if result.fill == 0 else "dense"
    if isinstance(result, np.ndarray | np.generic):
        return "dense"
    return "csr" if result.format == "csr" else "coo"


def convert_result(result: Any) -> torch.Tensor:
    """The PyTorch tensor for a result, with just the entries that the result stores."""
    format = choose_result_format(result)
    if format == "dense":
        return from_array(result.to_dense() if isinstance(result, Tensor) else result)
    pattern, values = split_sparse(result, format)
    return pattern.build_tensor(from_array(values), shares_indices=True)


class _SparseFunction(torch.autograd.Function):
    @staticmethod
    def vmap(*arguments: Any) -> NoReturn:
        raise Error("torch.vmap cannot batch a sparse tensor")


class Unpack(_SparseFunction):
    """Copies a tensor's elements on `pattern` into a vector, and returns that and the pattern.

    Without `pattern`, it takes the canonical form of the sparse tensor's own. `Pack` is its adjoint.
    """

    @staticmethod
    def forward(source: torch.Tensor, pattern: Pattern | None, name: str) -> tuple[torch.Tensor, Pattern]:
        reject_tracing()
        if pattern is not None:
            return from_array(pattern.sample(borrow_input(name, source))), pattern
        stored, values = view_sparse(name, source)
        try:
            pattern, values = split_sparse(stored.borrow(values), stored.format)
        except Error as error:
            raise Error(f"`{name}`: {error}") from None
        # The values of a `Tensor` are read-only, so `from_array` copies them.
        return from_array(values), replace(pattern, index_dtype=stored.index_dtype)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.layout, (values, ctx.pattern) = inputs[0].layout, output
        if not is_differentiable(values):
            ctx.mark_non_differentiable(values)

    @staticmethod
    @run_eagerly
    def backward(ctx: Any, seed: torch.Tensor, _: None) -> tuple[torch.Tensor, None, None]:
        return Pack.apply(seed, ctx.pattern, ctx.layout)[0], None, None

    @staticmethod
    def jvp(ctx: Any, tangent: torch.Tensor, *_: None) -> tuple[torch.Tensor, None]:
        return Unpack.apply(tangent, ctx.pattern, "tangent")[0], None


class Pack(_SparseFunction):
    """Copies a vector onto a pattern, and returns that tensor and the pattern.

    `pattern` may be a sparse tensor, which stands for its own. With `layout`, the result is canonical and has
    that layout. Without it, the result has the pattern's layout and order of entries.
    """

    @staticmethod
    def forward(
        values: torch.Tensor, pattern: Pattern | torch.Tensor, layout: torch.layout | None
    ) -> tuple[torch.Tensor, Pattern]:
        reject_tracing()
        if isinstance(pattern, torch.Tensor):
            pattern = view_sparse("pattern", pattern)[0].copy()
        target, format = pattern, pattern.format if layout is None else FORMATS.get(layout, "coo")
        if layout is not None and not (pattern.is_canonical and format == pattern.format):
            target, array = split_sparse(pattern.borrow(to_array(values)), format)
            values = from_array(array)
        sparse = target.build_tensor(values.detach().clone(memory_format=torch.contiguous_format))
        return sparse.to_dense() if layout == torch.strided else sparse, pattern

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.pattern, ctx.layout = output[1], inputs[2]
        ctx.set_materialize_grads(False)
        # The result is a copy, so reusing it after an optimizer step must fail as a freed graph does.
        ctx.save_for_backward(torch.empty(0))

    @staticmethod
    @run_eagerly
    def backward(ctx: Any, seed: torch.Tensor | None, _: None) -> tuple[torch.Tensor | None, None, None]:
        _ = ctx.saved_tensors
        return None if seed is None else Unpack.apply(seed, ctx.pattern, "gradient")[0], None, None

    @staticmethod
    def jvp(ctx: Any, tangent: torch.Tensor, *_: None) -> tuple[torch.Tensor, None]:
        if ctx.layout != torch.strided:
            raise Error(
                "PyTorch's forward mode cannot give a sparse tensor a tangent; "
                "use torch.autograd.functional.jvp, or request a dense result with `formats`"
            )
        return Pack.apply(tangent, ctx.pattern, ctx.layout)[0], None

"""The race's workloads. Each peer gets what an expert would give it: the best order of
operations, transposes and handles prepared ahead, and preallocated outputs where it takes them."""

import ctypes
import sys
from collections.abc import Callable
from dataclasses import dataclass, field

import graphblas as gb
import numpy as np
import scipy.sparse as sp
import torch

Matrix = sp.csr_array
Array = np.ndarray
Product = Callable[[Array], Array]

MKL = ctypes.CDLL(f"{sys.prefix}/lib/libmkl_rt.so")
NO_TRANSPOSE, ROW_MAJOR, CALLS = 10, 101, 100_000
rng = np.random.default_rng(7)


@dataclass
class Job:
    program: str
    inputs: dict
    peers: dict[str, Callable]  # the first gives the reference result
    constant: tuple = ()  # inputs that stay the same between calls, for every contestant
    formats: dict = field(default_factory=dict)
    one_shot: bool = False  # nobody may prepare anything


class Descriptor(ctypes.Structure):
    _fields_ = [("type", ctypes.c_int), ("mode", ctypes.c_int), ("diag", ctypes.c_int)]


def mkl_product(A: Matrix, k: int | None = None, optimize: bool = True) -> Product:
    """`x -> A @ x` on MKL's inspector-executor interface; `k` is x's column count."""
    letter, scalar = ("s", ctypes.c_float) if A.dtype == "f4" else ("d", ctypes.c_double)
    handle, general = ctypes.c_void_p(), Descriptor(20, 40, 50)

    def at(array: Array) -> ctypes.c_void_p:
        return ctypes.c_void_p(array.ctypes.data)

    create = getattr(MKL, f"mkl_sparse_{letter}_create_csr")
    assert create(ctypes.byref(handle), 0, *A.shape, at(A.indptr), at(A.indptr[1:]), at(A.indices), at(A.data)) == 0
    if optimize:
        if k:
            MKL.mkl_sparse_set_mm_hint(handle, NO_TRANSPOSE, general, ROW_MAJOR, k, CALLS)
        else:
            MKL.mkl_sparse_set_mv_hint(handle, NO_TRANSPOSE, general, CALLS)
        MKL.mkl_sparse_optimize(handle)
    y = np.empty((A.shape[0], k) if k else A.shape[0], A.dtype)
    kernel = getattr(MKL, f"mkl_sparse_{letter}_{'mm' if k else 'mv'}")
    head = (NO_TRANSPOSE, scalar(1), handle, general, *([ROW_MAJOR] if k else []))
    tail = (k, k, scalar(0), at(y), k) if k else (scalar(0), at(y))

    def product(x: Array, _keep_alive: Matrix = A) -> Array:
        kernel(*head, at(x), *tail)
        return y

    return product


def products(A: Matrix, k: int | None = None) -> dict[str, Product]:
    """Each library's `x -> A @ x`."""
    found = {"scipy": lambda x: A @ x, "mkl": mkl_product(A, k)}
    if k:
        S = to_torch(A)
        found["torch"] = lambda x: torch.sparse.mm(S, torch.from_numpy(x), "sum").numpy()
    return found


def each(libraries: dict, step: Callable) -> dict[str, Callable]:
    return {name: (lambda f=f: step(f)) for name, f in libraries.items()}


def to_torch(A: Matrix) -> torch.Tensor:
    return torch.sparse_csr_tensor(*map(torch.from_numpy, (A.indptr, A.indices, A.data)), A.shape)


def sampler(A: Matrix) -> Callable[[Array, Array], Array]:
    """`U, V -> (U @ V.T)` at A's stored positions, on PyTorch's SDDMM."""
    S = to_torch(A)
    return lambda U, V: torch.sparse.sampled_addmm(S, torch.from_numpy(U), torch.from_numpy(V).T, beta=0).values().numpy()


def dense(*shape: int, dtype: str = "f4") -> Array:
    return rng.random(shape).astype(dtype)


def single(A: Matrix) -> Matrix:
    """A's pattern with f32 values near 1."""
    return sp.csr_array((dense(A.nnz) + 0.5, A.indices, A.indptr), A.shape)


def spmv(A: Matrix) -> Job:
    x = dense(A.shape[1], dtype="f8")
    return Job("y[i] = A[i,j] * x[j]", {"A": A, "x": x}, each(products(A), lambda f: f(x)), ("A",))


def spmv_once(A: Matrix) -> Job:
    x = dense(A.shape[1], dtype="f8")
    return Job("y[i] = A[i,j] * x[j]", {"A": A, "x": x}, {"scipy": lambda: A @ x}, one_shot=True)


def spmv_tiny(A: Matrix) -> Job:
    return spmv(A[:64])


def spmm(k: int, dtype: str) -> Callable[[Matrix], Job]:
    def job(A: Matrix) -> Job:
        A, X = single(A).astype(dtype), dense(A.shape[1], k, dtype=dtype)
        return Job("Y[i,k] = A[i,j] * X[j,k]", {"A": A, "X": X}, each(products(A, k), lambda f: f(X)), ("A",))

    return job


def sddmm(A: Matrix) -> Job:
    A, U, V = single(A), dense(A.shape[0], 64), dense(A.shape[1], 64)
    sample, S = sampler(A), A.copy()

    def by_torch() -> object:
        np.multiply(A.data, sample(U, V), out=S.data)
        return S

    program = "S[i,j] = A[i,j] * U[i,k] * V[j,k]"
    return Job(program, {"A": A, "U": U, "V": V}, {"torch": by_torch}, ("A",), {"S": "csr"})


def spgemm(A: Matrix) -> Job:
    B = A.T.tocsr()
    gA, gB = gb.io.from_scipy_sparse(A), gb.io.from_scipy_sparse(B)

    def by_scipy() -> Matrix:
        C = A @ B
        C.sort_indices()
        return C

    peers = {"scipy": by_scipy, "graphblas": lambda: (gA @ gB).new().wait()}
    return Job("C[i,k] = A[i,j] * B[j,k]", {"A": A, "B": B}, peers, formats={"C": "csr"})


def add(A: Matrix) -> Job:
    B = A[rng.permutation(A.shape[0])]
    gA, gB = gb.io.from_scipy_sparse(A), gb.io.from_scipy_sparse(B)
    peers = {"scipy": lambda: A + B, "graphblas": lambda: gA.ewise_add(gB).new().wait()}
    return Job("C[i,j] = A[i,j] + B[i,j]", {"A": A, "B": B}, peers, formats={"C": "csr"})


def mttkrp(T: sp.coo_array) -> Job:
    (i, j, k), T = T.coords, T.astype("f4")
    B, C = dense(T.shape[1], 32), dense(T.shape[2], 32)
    keys, fibre = np.unique(i.astype("i8") * T.shape[1] + j, return_inverse=True)
    row, column = (part.astype("i4") for part in np.divmod(keys, T.shape[1]))
    count = len(keys)
    inner = products(sp.csr_array((T.data, (fibre.astype("i4"), k.astype("i4"))), (count, T.shape[2])), 32)
    outer = products(sp.csr_array((np.ones(count, "f4"), (row, np.arange(count, dtype="i4"))), (T.shape[0], count)), 32)

    def step(name: str) -> Array:
        partial = inner[name](C)
        partial *= B.take(column, axis=0)
        return outer[name](partial)

    peers = each({name: name for name in inner}, step)
    return Job("M[i,r] = T[i,j,k] * B[j,r] * C[k,r]", {"T": T, "B": B, "C": C}, peers, ("T",))


def attention(A: Matrix) -> Job:
    A, Q, K, V = single(A), dense(A.shape[0], 32), dense(A.shape[1], 32), dense(A.shape[1], 32)
    sample, P, lengths = sampler(A), A.copy(), np.diff(A.indptr)
    starts, lengths = A.indptr[:-1][lengths > 0], lengths[lengths > 0]

    def step(product: Product) -> object:
        e = sample(Q, K)
        e -= np.repeat(np.maximum.reduceat(e, starts), lengths)
        np.exp(e, out=e)
        np.divide(e, np.repeat(np.add.reduceat(e, starts), lengths), out=P.data)
        return product(V)

    program = """
        S[i,j] = Q[i,d] * K[j,d]
        m[i] = max[j](where(A[i,j] != 0, S[i,j], -inf))
        E[i,j] = where(A[i,j] != 0, exp(S[i,j] - m[i]), 0)
        z[i] = E[i,j]
        H[i,f] = where(A[i,j] != 0, E[i,j] / z[i], 0) * V[j,f]"""
    peers = each({"torch+scipy": lambda x: P @ x, "torch+mkl": mkl_product(P, 32, optimize=False)}, step)
    return Job(program, {"A": A, "Q": Q, "K": K, "V": V}, peers, ("A",))


def gcn(A: Matrix) -> Job:
    A, X, W, b = single(A), dense(A.shape[1], 128), dense(128, 32) - 0.5, dense(32)
    XW = np.empty((A.shape[1], 32), "f4")

    def step(product: Product) -> object:
        H = product(np.matmul(X, W, out=XW))
        H += b
        return np.maximum(H, 0, out=H)

    program = "H[i,g] = relu(sum[j,f](A[i,j] * X[j,f] * W[f,g]) + b[g])"
    return Job(program, {"A": A, "X": X, "W": W, "b": b}, each(products(A, 32), step), ("A",))


def als_gradient(A: Matrix) -> Job:
    A, U, V = single(A), dense(A.shape[0], 32) / 8, dense(A.shape[1], 32) / 8

    def step(product: Product) -> object:
        G = U @ (V.T @ V)
        G -= product(V)
        return G

    program = "G[i,r] = (sum[s](U[i,s] * V[j,s]) - A[i,j]) * V[j,r]"
    return Job(program, {"A": A, "U": U, "V": V}, each(products(A, 32), step), ("A",))


def observed_loss(A: Matrix) -> Job:
    A, U, V = single(A), dense(A.shape[0], 32), dense(A.shape[1], 32)
    sample = sampler(A)

    def by_torch() -> object:
        error = sample(U, V)
        error -= A.data
        return error @ error

    program = "s = sum[i,j](where(A[i,j] != 0, (A[i,j] - sum[r](U[i,r] * V[j,r]))^2, 0))"
    return Job(program, {"A": A, "U": U, "V": V}, {"torch": by_torch}, ("A",))


def normal_equations(A: Matrix) -> Job:
    x, forward, backward = dense(A.shape[1], dtype="f8"), products(A), products(A.T.tocsr())
    peers = each({name: name for name in forward}, lambda name: backward[name](forward[name](x)))
    return Job("z[k] = A[i,k] * A[i,j] * x[j]", {"A": A, "x": x}, peers, ("A",))


def pagerank(A: Matrix) -> Job:
    A = sp.csr_array((np.ones(A.nnz), A.indices, A.indptr), A.shape)
    r, degree = dense(A.shape[0], dtype="f8"), np.maximum(A.sum(1), 1)
    transition = (sp.diags_array(0.85 / degree) @ A).T.tocsr()

    def step(product: Product) -> object:
        new = product(r)
        new += 0.15
        return {"new": new, "change": np.abs(new - r).sum()}

    program = """
        new[j] = 0.15 + 0.85 * A[i,j] * r[i] / degree[i]
        change = sum[j](abs(new[j] - r[j]))
        output new, change"""
    return Job(program, {"A": A, "r": r, "degree": degree}, each(products(transition), step), ("A", "degree"))


def cg_step(A: Matrix) -> Job:
    x, r, p = (dense(A.shape[0], dtype="f8") for _ in range(3))
    A = abs(A)

    def step(product: Product) -> object:
        q, rr = product(p), r @ r
        alpha = rr / (p @ q)
        r2 = r - alpha * q
        return {"x2": x + alpha * p, "r2": r2, "p2": r2 + (r2 @ r2) / rr * p}

    program = """
        q[i] = A[i,j] * p[j]
        rr = r[i] * r[i]
        alpha = rr / sum[i](p[i] * q[i])
        x2[i] = x[i] + alpha * p[i]
        r2[i] = r[i] - alpha * q[i]
        p2[i] = r2[i] + sum[j](r2[j] * r2[j]) / rr * p[i]
        output x2, r2, p2"""
    return Job(program, {"A": A, "x": x, "r": r, "p": p}, each(products(A), step), ("A",))


def triangles(A: Matrix) -> Job:
    L = sp.tril(abs(A) + abs(A.T), -1, "csr")
    L.data[:] = 1
    G = gb.io.from_scipy_sparse(L)

    def masked(right: gb.Matrix) -> float:
        return G.mxm(right, gb.semiring.plus_pair).new(mask=G.S).reduce_scalar(allow_empty=False).new().value

    peers = {"scipy": lambda: (L @ L).multiply(L).sum(), "graphblas-dot": lambda: masked(G.T), "graphblas": lambda: masked(G)}
    return Job("t = L[i,k] * L[k,j] * L[i,j]", {"L": L}, peers)


def any_matrix(A: Matrix) -> bool:
    return A.ndim == 2


def square(A: Matrix) -> bool:
    return A.ndim == 2 and A.shape[0] == A.shape[1]


def modest_square(A: Matrix) -> bool:
    return A.ndim == 2 and (np.bincount(A.indices).astype("i8") ** 2).sum() < 6e7


# name: (job, the operands that it takes, target: geometric mean of best peer's time over ours)
WORKLOADS = {
    "spmv": (spmv, any_matrix, 1.6),
    "spmv_once": (spmv_once, any_matrix, 1.0),
    "spmv_tiny": (spmv_tiny, any_matrix, 2.0),
    "spmm6": (spmm(6, "f8"), any_matrix, 1.8),
    "spmm32": (spmm(32, "f4"), any_matrix, 1.8),
    "spmm128": (spmm(128, "f4"), any_matrix, 1.8),
    "sddmm": (sddmm, any_matrix, 1.8),
    "spgemm": (spgemm, modest_square, 2.0),
    "add": (add, any_matrix, 1.3),
    "mttkrp": (mttkrp, lambda T: T.ndim == 3, 4.0),
    "attention": (attention, square, 3.0),
    "gcn": (gcn, square, 1.4),
    "als_gradient": (als_gradient, any_matrix, 1.5),
    "observed_loss": (observed_loss, any_matrix, 2.2),
    "normal_equations": (normal_equations, any_matrix, 1.7),
    "pagerank": (pagerank, square, 2.2),
    "cg_step": (cg_step, square, 1.8),
    "triangles": (triangles, square, 2.0),
}

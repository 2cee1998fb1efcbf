"""Direct cuSPARSE calls for gpu_check.py: one for each algorithm, with everything prepared ahead."""

import ctypes
from collections.abc import Callable
from ctypes import byref, c_int64, c_void_p
from typing import Any

import numpy as np
import scipy.sparse as sp

import sparsegg as sg

INDEX_32, ROW_MAJOR, PLAIN, TRANSPOSED = 2, 2, 0, 1
Calls = dict[str, Callable[[], None]]


def load(name: str, version: int) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(f"lib{name}.so")
    except OSError:
        return ctypes.CDLL(f"lib{name}.so.{version}")


def check(status: int) -> None:
    if status:
        raise RuntimeError(f"a direct call to CUDA failed with status {status}")


def made(create: Any, *arguments: Any) -> c_void_p:
    handle = c_void_p()
    check(create(byref(handle), *arguments))
    return handle


def data_type(dtype: np.dtype) -> int:
    return int(dtype == np.float64)


class Cusparse:
    def __init__(self) -> None:
        self.driver, self.library = load("cuda", 1), load("cusparse", 12)
        check(self.driver.cuInit(0))
        check(self.driver.cuCtxPushCurrent_v2(made(self.driver.cuDevicePrimaryCtxRetain, 0)))
        self.stream, self.handle = made(self.driver.cuStreamCreate, 0), made(self.library.cusparseCreate)
        check(self.library.cusparseSetStream(self.handle, self.stream))
        self.arrays: list[sg.DeviceTensor] = []  # those of the latest calls

    def upload(self, array: np.ndarray) -> c_void_p:
        self.arrays.append(sg.to_device(array))
        return c_void_p(self.arrays[-1].address)

    def dense(self, X: sg.DeviceTensor) -> c_void_p:
        self.arrays.append(X)
        rest = (c_void_p(X.address), data_type(X.dtype))
        if len(X.shape) == 1:
            return made(self.library.cusparseCreateDnVec, c_int64(X.shape[0]), *rest)
        return made(self.library.cusparseCreateDnMat, *map(c_int64, (*X.shape, X.shape[1])), *rest, ROW_MAJOR)

    def prepare(
        self, name: str, A: sp.csr_array, algorithms: dict[str, int], operands: Callable[..., tuple]
    ) -> Calls:
        """`operands` orders a call's arguments, given alpha, A and beta."""
        indices = (A.indptr.astype("i4"), A.indices.astype("i4", copy=False))
        arrays, calls = [self.upload(array) for array in (*indices, A.data)], {}
        scalar = np.ctypeslib.as_ctypes_type(A.dtype)
        size, preprocess, run = (
            getattr(self.library, f"cusparse{name}{end}") for end in ("_bufferSize", "_preprocess", "")
        )
        for label, algorithm in algorithms.items():
            sizes, types = map(c_int64, (*A.shape, A.nnz)), (INDEX_32, INDEX_32, 0, data_type(A.dtype))
            matrix = made(self.library.cusparseCreateCsr, *sizes, *arrays, *types)
            head = (self.handle, *operands(byref(scalar(1)), matrix, byref(scalar(0))), types[-1], algorithm)
            wanted = ctypes.c_size_t()
            if size(*head, byref(wanted)):
                continue  # this release lacks the algorithm, or does not take these operands with it
            given = (*head, self.upload(np.zeros(wanted.value, "i1")))
            check(preprocess(*given))
            calls[label] = lambda given=given: check(
                run(*given) or self.driver.cuStreamSynchronize(self.stream)
            )
        return calls

    def product(self, A: sp.csr_array, X: sg.DeviceTensor) -> tuple[c_void_p, c_void_p]:
        self.arrays.clear()
        return self.dense(X), self.dense(sg.to_device(np.zeros((A.shape[0], *X.shape[1:]), A.dtype)))

    def spmv(self, A: sp.csr_array, x: sg.DeviceTensor) -> Calls:
        given, result = self.product(A, x)
        algorithms = {"CSR_ALG1": 2, "CSR_ALG2": 3}
        return self.prepare("SpMV", A, algorithms, lambda one, a, zero: (PLAIN, one, a, given, zero, result))

    def spmm(self, A: sp.csr_array, X: sg.DeviceTensor) -> Calls:
        given, result = self.product(A, X)
        algorithms = {"CSR_ALG1": 4, "CSR_ALG2": 6, "CSR_ALG3": 12}
        return self.prepare(
            "SpMM", A, algorithms, lambda one, a, zero: (PLAIN, PLAIN, one, a, given, zero, result)
        )

    def sddmm(self, A: sp.csr_array, U: sg.DeviceTensor, V: sg.DeviceTensor) -> Calls:
        self.arrays.clear()
        u, v = self.dense(U), self.dense(V)
        return self.prepare(
            "SDDMM", A, {"DEFAULT": 0}, lambda one, a, zero: (PLAIN, TRANSPOSED, one, u, v, zero, a)
        )

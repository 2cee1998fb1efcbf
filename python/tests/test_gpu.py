"""Tensors on the GPU. Without SPARSEGG_TEST_GPU, the tests run in a new process on the Rust tests' double."""

import ctypes
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from test_pages import run_page

import sparsegg as sg

SPMV = "y[i] = A[i,j] * x[j]"
ON_GPU = sg.Options(device="cuda")
INSIDE = "SPARSEGG_INSIDE_DOUBLE" in os.environ


class Foreign:
    """Another library's array, as far as DLPack can tell."""

    def __init__(self, array):
        self.tensor = sg.to_device(array)

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, *, stream):
        assert stream == self.__dict__.setdefault("stream", stream) > 2
        return self.tensor.__dlpack__()


def count(name):
    """Asks the double, whose counts are small."""
    if not INSIDE:
        pytest.skip("only the double counts")
    return ctypes.CDLL("libcuda.so").double_count(name.encode())


class OnDevice:
    def test_results_stay_where_the_inputs_are(self, A, rng):
        x = rng.random(8)
        plan = sg.compile(SPMV, {"A": A, "x": Foreign(x)}, constant="A", device="cuda")
        assert np.allclose(plan(x=x), A @ x)
        y = plan(x=Foreign(x))
        assert (y.shape, y.dtype, y.format) == ((12,), np.float64, "dense")
        assert np.allclose(y.to_host(), A @ x)
        assert np.allclose(sg.evaluate("s = y[i]", y=y), (A @ x).sum())

    def test_sparse_and_several_results(self, A):
        results = sg.evaluate("B[i,j] = c * A[i,j]; s = A[i,j]", ON_GPU, A=sg.to_device(A), c=2)
        assert np.allclose(results["B"].to_host().toarray(), 2 * A.toarray())
        assert np.isclose(results["s"].to_host(), A.sum())
        with pytest.raises(BufferError, match="only a dense array"):
            results["B"].__dlpack__()

    @pytest.mark.parametrize("dtype", ["?", "i1", "i2", "i4", "i8", "f2", "f4", "f8", "c8", "c16"])
    @pytest.mark.parametrize("order", "CF")
    def test_arrays_are_shared(self, dtype, order):
        array = np.arange(6).reshape(2, 3).astype(dtype, order=order)
        foreign = Foreign(array)
        shared = sg.to_device(foreign)
        assert shared.address == foreign.tensor.address
        del foreign
        assert shared.dtype == array.dtype
        assert np.array_equal(shared.to_host(), array)

    def test_numpy_reads_the_same_description(self):
        """The double's memory is the host's, so NumPy takes a capsule that says so."""
        count("bytes")
        array = np.asfortranarray(np.arange(6, dtype="c8").reshape(2, 3))
        capsule, pointer = sg.to_device(array).__dlpack__(), ctypes.pythonapi.PyCapsule_GetPointer
        pointer.restype, pointer.argtypes = (
            ctypes.POINTER(ctypes.c_int32),
            [ctypes.py_object, ctypes.c_char_p],
        )
        pointer(capsule, b"dltensor")[2] = 1
        relabelled = type("Relabelled", (), {"__dlpack__": lambda *_, **__: capsule})()
        assert np.array_equal(np.from_dlpack(relabelled), array)

    def test_later_calls_copy_nothing_and_leak_nothing(self):
        x = Foreign(np.arange(5.0))
        sg.evaluate("y[i] = x[i] + 1", ON_GPU, x=x)
        before = [count(name) for name in ("uploaded", "downloaded", "bytes")]
        y = sg.evaluate("y[i] = x[i] + 1", ON_GPU, x=x)
        unused = y.__dlpack__()
        del y
        assert count("bytes") > before[2]
        del unused
        assert [count(name) for name in ("uploaded", "downloaded", "bytes")] == before

    def test_the_manual_runs(self):
        assert (run_page("docs/gpu.md")["y"] == 1).all()

    def test_mistakes_name_the_input(self, A):
        plan = sg.compile(SPMV, {"A": A, "x": np.ones(8)}, device="cuda")
        with pytest.raises(sg.Error, match="`A`: "):
            plan(A="text", x=Foreign(np.ones(8)))
        with pytest.raises(sg.Error, match="size 8"):
            plan(A=A, x=Foreign(np.ones(9)))


if INSIDE or "SPARSEGG_TEST_GPU" in os.environ:
    TestOnDevice = OnDevice
else:

    def test_on_the_double(tmp_path):
        if sys.platform != "linux" or not shutil.which("g++"):
            assert "SPARSEGG_REQUIRE_TOOLS" not in os.environ, "g++ is missing"
            pytest.skip("the CUDA double needs g++ on Linux")
        subprocess.run(
            ["sh", Path(__file__).parents[2] / "tests/suite/cuda/double/build.sh", tmp_path], check=True
        )
        paths = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("LD_LIBRARY_PATH")]))
        settings = os.environ | {"SPARSEGG_INSIDE_DOUBLE": "1", "LD_LIBRARY_PATH": paths}
        subprocess.run([sys.executable, "-m", "pytest", "-q", __file__], env=settings, check=True)

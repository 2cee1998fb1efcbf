import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sparsegg as sg

SPMV = "y[i] = A[i,j] * x[j]"
COPY = "B[i,j] = A[i,j]"


@pytest.mark.parametrize("dtype", ["?", "i1", "i2", "i4", "i8", "f2", "f4", "f8", "c8", "c16", "bf16"])
def test_every_element_type_comes_back(dtype):
    dtype = pytest.importorskip("ml_dtypes").bfloat16 if dtype == "bf16" else dtype
    A = np.arange(6).reshape(2, 3).astype(dtype)
    got = sg.evaluate("B[j,i] = A[i,j]; s = A[1,1]", A=A)
    assert_array_equal(got["B"], A.T, strict=True)
    assert type(got["s"]) is A.dtype.type and got["s"] == A[1, 1]


@pytest.mark.parametrize(
    ("given", "read"), [("u1", "i2"), ("u2", "i4"), ("u4", "i8"), ("u8", "i8"), (">f8", "f8"), (">u2", "i4")]
)
def test_unsigned_and_swapped_types_are_converted(given, read):
    A = np.array([[1, 255]], given)
    assert_array_equal(sg.evaluate(COPY, A=A), A.astype(read), strict=True)


@pytest.mark.parametrize(
    "view",
    [
        lambda A: A.T,
        lambda A: A[::2, 1::3],
        lambda A: A[::-1, ::-1],
        lambda A: A[:0],
        lambda A: np.broadcast_to(A[0], (3, 300)),
        lambda A: np.frombuffer(b"\0" + A.tobytes(), offset=1).reshape(A.shape),
        lambda A: A.tolist(),
    ],
)
def test_any_strides(view, rng):
    A = view(rng.random((400, 300)))
    assert_array_equal(sg.evaluate(COPY, A=A), A)


def test_python_numbers_are_weak_and_numpy_scalars_are_not():
    x = np.ones(2, "f4")
    for a, dtype in [(2, "f4"), (2.0, "f4"), (True, "f4"), (2j, "c8"), (np.float64(2), "f8")]:
        assert_array_equal(sg.evaluate("y[i] = a * x[i]", a=a, x=x), np.full(2, a, dtype), strict=True)


def test_inputs_can_have_any_name():
    names = dict.fromkeys(["program", "options", "self", "arrays", "inputs", "threads"], 1.0)
    text = "s = " + " + ".join(names)
    plan = sg.compile(text, names)
    assert sg.evaluate(text, **names) == plan(**names) == plan.into({}, **names) == 6


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("format", ["csr", "csc", "coo", "bsr", "dia", "lil", "dok"])
def test_every_scipy_format(sp, A, format, kind, rng):
    x, given = rng.random(8), getattr(sp, f"{format}_{kind}")(A.tobsr((3, 2)))
    assert_allclose(sg.evaluate(SPMV, A=given, x=x), A @ x)


def test_scipy_vectors_and_higher_ranks(sp, rng):
    v, T = np.array([0, 2.0, 0, 3.0]), rng.random((3, 2, 4)).round()
    for make in sp.csr_array, sp.coo_array, sp.dok_array:
        assert_allclose(
            sg.evaluate("Y[i,j] = T[i,j,k] * v[k]", T=sp.coo_array(T), v=make(v)).toarray(), T @ v
        )


@pytest.mark.parametrize("index", ["i4", "i8", "u2", ">i4"])
def test_unsorted_and_repeated_entries_are_summed_in_a_copy(sp, index):
    A = sp.csr_array(([1.0, 2, 4, 8], [2, 0, 2, 1], [0, 3, 4]), (2, 3))
    listed = A.tocoo()
    A.indices, A.indptr = A.indices.astype(index), np.repeat(A.indptr.astype(index), 2)[::2]
    A.has_canonical_format = True
    for given in A, listed:
        assert_array_equal(sg.evaluate("B[i,j] = A[i,j]^2", A=given).toarray(), [[4, 0, 25], [0, 64, 0]])
    assert A.indices.tolist() == [2, 0, 2, 1]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda A: A.indices.put(0, 8),
        lambda A: A.indices.put(0, -1),
        lambda A: A.indptr.put(-1, 10**6),
        lambda A: A.indptr.put(3, 10**6),
        lambda A: setattr(A, "data", A.data[:-1]),
        lambda A: setattr(A, "data", A.data[:, None]),
        lambda A: setattr(A, "data", None),
        lambda A: setattr(A, "indptr", A.indptr[:-1]),
        lambda A: setattr(A, "indices", A.indices.astype(float)),
    ],
)
def test_scipy_arrays_are_checked_in_every_call(A, spoil):
    inputs = {"A": A, "x": np.ones(8)}
    plan = sg.compile(SPMV, inputs)
    plan(**inputs)
    spoil(A)
    with pytest.raises(sg.Error, match="`A`: "):
        plan(**inputs)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (None, "not NoneType"),
        ("text", "not str"),
        ([[1], [1, 2]], "inhomogeneous"),
        (2**70, "64 bits"),
        (np.array([[2**63]], "u8"), "cannot hold"),
        (np.zeros((1, 1), "M8[s]"), "not an element type"),
        (np.ma.ones((1, 1)), "mask"),
    ],
)
def test_other_values_are_refused(value, cause):
    with pytest.raises(sg.Error, match=f"`A`: .*{cause}"):
        sg.evaluate(COPY, A=value)


def test_mistakes_are_value_errors_in_the_librarys_words(A):
    assert issubclass(sg.Error, ValueError)
    with pytest.raises(sg.Error, match=r"`j`.* 8 .* 5 "):
        sg.evaluate(SPMV, A=A, x=np.ones(5))
    with pytest.raises(sg.Error, match="no input named `z`"):
        sg.evaluate(SPMV, A=A, x=np.ones(8), z=1)
    with pytest.raises(TypeError, match="by keyword"):
        sg.evaluate(SPMV, {"A": A})


def test_scipy_is_optional():
    script = """
import sys
import sparsegg as sg
assert not {"scipy", "torch", "dask"} & set(sys.modules)
sys.modules["scipy"] = None
B = sg.evaluate("B[i,j] = 2 * A[i,j]", A=sg.tensor([[0, 1], [2, 0]], "csr"))
assert isinstance(B, sg.Tensor) and B.to_dense().tolist() == [[0, 2], [4, 0]]
"""
    subprocess.run([sys.executable, "-c", script], check=True)

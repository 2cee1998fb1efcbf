import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sparsegg as sg

FORMATS = ["dense", "csr", "csc", "coo", "dcsr", "dcsc", "bsr(3,2)", "bsr(5,3)", "sell", "dia", "csr narrow"]
FORMATS += ["coo interleaved", "csr pos=64", "[1: dense, 0: dense]"]


@pytest.mark.parametrize("format", FORMATS)
def test_every_format_converts_and_pickles(A, format):
    T = sg.tensor(A, format=format)
    for got in T, pickle.loads(pickle.dumps(T)), sg.Tensor(T.shape, T.format, T.index_arrays, T.values):
        assert (got.shape, got.dtype, got.format, got.fill) == (A.shape, A.dtype, T.format, 0)
        assert_array_equal(got.to_dense(), A.toarray())
        assert_array_equal(got.to_scipy().toarray(), A.toarray())


def test_fill_and_type():
    T = sg.tensor(np.array([[np.inf, 0], [2, np.inf]]), format="csr", fill=np.inf, dtype="f32")
    assert (T.nnz, T.fill, T.dtype, T.ndim) == (2, np.inf, np.float32, 2)
    assert_array_equal(pickle.loads(pickle.dumps(T)).to_dense(), [[np.inf, 0], [2, np.inf]])
    with pytest.raises(sg.Error, match="fill value is inf"):
        T.to_scipy()


def test_a_tensor_copies_indices_and_borrows_values(A):
    T, want = sg.tensor(A), A.toarray()
    assert np.shares_memory(T.values, A.data)
    A.indices[:] = A.indptr[:] = 10**9
    A.data *= 2
    del A
    assert_allclose(sg.evaluate("y[i] = T[i,j]", T=T), 2 * want.sum(1))


def test_raw_arrays_are_checked_and_read_only(A):
    with pytest.raises(sg.Error, match="below 2"):
        sg.Tensor((2,), "compressed", [[0, 1], [2]], [1.0])
    T = sg.tensor(A, "csc")
    for array in *T.index_arrays, T.values:
        with pytest.raises(ValueError, match="WRITEABLE"):
            array.flags.writeable = True


@pytest.mark.parametrize(
    ("format", "scipy"),
    [
        ("csr", "csr"),
        ("csc", "csc"),
        ("coo", "coo"),
        ("bsr(3,2)", "bsr"),
        ("bsr(5,3)", "csr"),
        ("dcsr", "csr"),
    ],
)
def test_a_sparse_matrix_comes_back_as_a_sound_scipy_array(sp, A, format, scipy):
    B = sg.evaluate("B[i,j] = 2 * A[i,j]", sg.Options(formats={"B": format}), A=A)
    assert type(B) is getattr(sp, f"{scipy}_array") and B.has_canonical_format
    assert_array_equal((B + pickle.loads(pickle.dumps(B))).toarray(), 4 * A.toarray())
    B.eliminate_zeros()
    assert "stored elements" in repr(B)


def test_a_hypersparse_result_has_no_array_per_row(sp):
    A = sp.coo_array(([1.0], ([2**40], [5])), (2**41, 2**41))
    B = sg.evaluate("B[i,j] = -A[j,i]", A=A)
    assert (B.format, B.row.tolist(), B.col.tolist(), B.data.tolist()) == ("coo", [5], [2**40], [-1])


def test_what_scipy_cannot_hold_is_a_tensor(A):
    got = sg.evaluate("E[i,j] = exp(A[i,j]); H[i,j] = f16(A[i,j]); T[i,j,k] = A[i,j] * A[i,k]", A=A)
    assert all(isinstance(result, sg.Tensor) for result in got.values())
    assert_allclose(got["E"].to_dense(), np.exp(A.toarray()))


def test_results_share_nothing_writable(A):
    x, T = np.ones(3), sg.tensor(A)
    twins = sg.evaluate("a[i] = x[i]; b[i] = x[i]", x=x)
    twins["a"] += 1
    assert_array_equal([x, twins["b"]], 1)
    plan = sg.compile("B[i,j] = A[i,j]", {"A": T}, constant="A")
    for B in plan(), T.to_scipy(), sg.evaluate("B[i,j] = A[i,j]", A=T), sg.evaluate("B[i,j] = A[i,j]", A=A):
        B.indices[:] = B.indptr[:] = B.data[:] = 10**9
    shared = plan.into({})
    shared.data[:] = 0
    assert not shared.indices.flags.writeable
    assert_array_equal(plan().toarray(), A.toarray())
    assert_array_equal(T.to_dense(), A.toarray())


@pytest.mark.parametrize("name", ["a.mtx", "a.tns.gz", "a.npy", "a.npz"])
def test_files(A, tmp_path, name):
    sg.write(tmp_path / name, A)
    assert_array_equal(sg.read(str(tmp_path / name)).to_dense(), A.toarray())
    with pytest.raises(sg.Error, match="missing"):
        sg.read(tmp_path / f"missing-{name}")


@pytest.mark.parametrize(
    ("values", "dtype", "cause"),
    [
        ([1, 1000], "i8", "value 1000; .* int8 to sparsegg and int64 to NumPy"),
        ([-129.0], "i8", "int8 to sparsegg and int64 to NumPy"),
        (np.array([200], "u1"), np.int8, "int8 would change the value 200"),
        ([2**31], "i32", "int32 would change"),
        ([2.0**63], "i64", "int64 would change"),
        ([2049], "f16", "float16 to sparsegg and longdouble to NumPy"),
        ([2**63 - 1], "f64", "float64 would change"),
    ],
)
def test_a_cast_that_changes_an_integer_is_rejected(values, dtype, cause):
    for source in (
        values,
        sg.tensor(values, "compressed"),
        sg.tensor([0 * values[0]], "compressed", fill=values[-1]),
    ):
        with pytest.raises(sg.Error, match=cause):
            sg.tensor(source, dtype=dtype)


def test_a_cast_that_keeps_integers_is_accepted():
    assert sg.tensor([-128, 127], dtype="i8").values.tolist() == [-128, 127]
    assert sg.tensor([-128.9, 127.9], dtype="i8").values.tolist() == [-128, 127]
    assert sg.tensor([-(2**63), 2**24], dtype="f32").values.tolist() == [-(2**63), 2**24]
    assert sg.tensor([0, 7], dtype="bool").values.tolist() == [False, True]

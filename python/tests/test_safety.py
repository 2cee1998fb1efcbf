"""Calls that would corrupt memory if the module trusted its arguments."""

import gc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sparsegg as sg

SPMV = "y[i] = A[i,j] * x[j]"
FORMATS = ["csr", "csc", "coo", "dcsr", "bsr(2,3)", "sell", "dia", "3:3", "[dense, loose_compressed]"]


class Meddler:
    """An input that does something while it is being read."""

    def __init__(self, array, meddle):
        self.array, self.meddle = array, meddle

    def __array__(self, dtype=None, copy=None):
        self.meddle()
        return self.array


@pytest.mark.parametrize("format", [*FORMATS, "coo interleaved"])
def test_damaged_index_arrays_are_refused_or_make_some_valid_tensor(format, rng):
    T, x = sg.tensor(rng.random((9, 7)).round(), format), rng.random(7)
    refused = 0
    for _ in range(100):
        arrays = [array.astype("i4") for array in T.index_arrays]
        victim = arrays[rng.integers(len(arrays))]
        victim[rng.integers(len(victim))] += rng.choice([-(2**30), -9, -1, 1, 9, 2**30])
        try:
            damaged = sg.Tensor(T.shape, format, arrays, T.values)
        except sg.Error:
            refused += 1
        else:
            assert_allclose(sg.evaluate(SPMV, A=damaged, x=x), damaged.to_dense() @ x)
    assert refused > 30


def test_an_input_cannot_spoil_one_that_came_before(A):
    with pytest.raises(sg.Error, match=r"`A`: .*1000000000"):
        sg.evaluate(SPMV, A=A, x=Meddler(np.ones(8), lambda: A.indices.fill(10**9)))


def test_an_input_cannot_free_one_that_came_before():
    x = np.ones(10**6)
    z = Meddler(np.ones(2), lambda: x.resize(2, refcheck=False))
    assert sg.evaluate("s = x[i] + z[j]", x=x, z=z) == 4


def test_one_part_of_a_tensor_cannot_free_another():
    columns = np.zeros(10**6, "i4")
    values = Meddler(np.ones(10**6), lambda: columns.resize(2, refcheck=False))
    with pytest.raises(sg.Error, match="there are 2 coordinates"):
        sg.Tensor((1, 1), "csr", [[0, 10**6], columns], values)


def test_an_output_cannot_spoil_an_input(A):
    class Spoiler(np.ndarray):
        def __array_function__(self, *_):
            A.indices.fill(10**9)

        @property
        def strides(self):
            A.indices.fill(10**9)
            return super().strides

    x, both, want = np.ones(8), np.empty((12, 2)).view(Spoiler), A.sum(1)
    plan = sg.compile(f"{SPMV}; z[i] = A[i,j]", {"A": A, "x": x})
    plan.into({"y": both[:, 0], "z": both[:, 1]}, A=A, x=x)
    assert_allclose(np.asarray(both).T, [want, want])


def test_a_tensor_outlives_changes_to_its_source(A):
    want, T = A.toarray(), sg.tensor(A)
    A.indices[:] = A.indptr[:] = 10**9
    del A
    gc.collect()
    assert_array_equal(T.to_dense(), want)
    for array in T.index_arrays:
        with pytest.raises(ValueError, match="WRITEABLE"):
            array.flags.writeable = True


@pytest.mark.parametrize("view", [lambda x: x, lambda x: x[1:], lambda x: x.view(np.recarray)[1:]])
def test_the_array_under_a_tensor_cannot_be_resized(view):
    x = np.ones(10**5)
    T = sg.tensor(view(x))
    with pytest.raises(ValueError, match="cannot resize"):
        x.resize(1, refcheck=False)
    assert T.to_dense().all()
    del T
    x.resize(1, refcheck=False)


def test_a_bool_is_0_or_1_whatever_its_byte():
    bytes = np.array([0, 1, 1], "u1")
    T = sg.tensor(bytes.view(bool))
    bytes[2] = 255
    assert sg.evaluate("s = x[i]", x=T) == sg.evaluate("s = x[i]", x=bytes.view(bool)) == 2


def test_misaligned_and_read_only_arrays(A):
    def misaligned(array):
        return np.frombuffer(bytearray(b"\0" + array.tobytes()), array.dtype, offset=1)

    x, y, want = np.ones(8), misaligned(np.empty(12)), A.sum(1)
    A.data, A.indices, A.indptr = map(misaligned, (A.data, A.indices, A.indptr))
    A.indices.flags.writeable = x.flags.writeable = False
    sg.compile(SPMV, {"A": A, "x": x}).into({"y": y}, A=A, x=x)
    assert_allclose(y, want)


def test_a_list_of_lists_is_checked_before_scipy_converts_it(A):
    for spoil in (
        lambda A: A.data[0].extend([1.0] * 10**6),
        lambda A: setattr(A, "rows", A.rows.repeat(10**4)),
    ):
        listed = A.tolil()
        spoil(listed)
        with pytest.raises(sg.Error, match="a lil array needs"):
            sg.tensor(listed)


def test_a_conversion_that_never_arrives_is_refused(sp, A):
    class Stubborn(sp.lil_array):
        def tocsr(self):
            return self

    with pytest.raises(sg.Error, match="a lil array of shape"):
        sg.tensor(Stubborn(A))


def test_sizes_that_overflow_are_refused():
    huge = sg.Tensor((2**62,), "compressed", [[0, 1], [5]], [1.0])
    for call in (
        lambda: sg.Tensor((2**32, 2**32), "dense", [], []),
        lambda: sg.Tensor((2**32, 2**32, 1), "csr", [[0], []], []),
        lambda: sg.tensor(np.broadcast_to(1.0, (2**29, 2**29))),
        lambda: sg.evaluate("B[i,j] = x[i] * x[j]", sg.Options(formats={"B": "dense"}), x=huge),
        huge.to_dense,
    ):
        with pytest.raises(sg.Error):
            call()

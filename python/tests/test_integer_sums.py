import numpy as np
import pytest
from numpy.testing import assert_array_equal

import sparsegg as sg


def draw_integers(rng, dtype, shape):
    limits = np.iinfo(dtype)
    return rng.integers(limits.min, limits.max, shape, dtype, endpoint=True) * (rng.random(shape) < 0.5)


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4"])
def test_sums_and_products_widen_to_int64(dtype, rng, sp):
    A, x = draw_integers(rng, dtype, (6, 300)), draw_integers(rng, dtype, 300)
    wide_A, wide_x = A.astype("i8"), x.astype("i8")
    program = (
        "y[i] = A[i,j] * x[j]; s[j] = A[i,j]; d[i] = sum[j](abs(A[i,j] - x[j])); p = prod[j:3](x[j] + 7)"
    )
    expected = [wide_A @ wide_x, wide_A.sum(0), abs(wide_A - wide_x).sum(1), (wide_x[:3] + 7).prod()]
    for operand in A, sp.csr_array(A):
        for actual, reference in zip(sg.evaluate(program, A=operand, x=x).values(), expected, strict=True):
            assert_array_equal(actual, reference, strict=True)


def test_a_cast_around_the_sum_wraps_without_widening(rng, sp):
    A, x = sp.csr_array(draw_integers(rng, "i1", (6, 300))), draw_integers(rng, "i1", 300)
    plan = sg.compile("y[i] = i8(sum[j](A[i,j] * x[j]))", {"A": A, "x": x})
    assert_array_equal(plan(A=A, x=x), A @ x, strict=True)
    assert "i64" not in plan.explain()


def test_widening_keeps_a_product_sparse(sp):
    size = 200_000
    A = sp.eye_array(size, dtype="i1", format="csr") * np.int8(100)
    C = sg.evaluate("C[i,k] = A[i,j] * A[j,k]", A=A)
    assert_array_equal(C.data, np.full(size, 10_000), strict=True)


def test_unsigned_files_widen(tmp_path):
    np.save(tmp_path / "counts.npy", np.full(400, 200, "u1"))
    assert sg.evaluate("s = x[i] * x[i]", x=sg.read(tmp_path / "counts.npy")) == 400 * 200 * 200


@pytest.mark.parametrize(
    "program",
    [
        "y[i] = A[i,j] * x[j]",
        "y[i] = i8(sum[j](A[i,j] * x[j]))",
        "B[i,j] = A[i,j] * x[j]; y[i] = B[i,j]",
        "B[i,j] = i8(sum[k](A[i,k] * A[k,j])); y[i] = B[i,j] * x[j]",
    ],
)
def test_dask_chunks_keep_each_integer_width(program, rng, sp):
    da = pytest.importorskip("dask.array")
    A, x = sp.csr_array(draw_integers(rng, "i1", (12, 12))), draw_integers(rng, "i1", 12)
    actual = sg.evaluate(program, A=da.from_array(A, 6, asarray=False), x=x).compute(scheduler="sync")
    assert_array_equal(actual, sg.evaluate(program, A=A, x=x), strict=True)

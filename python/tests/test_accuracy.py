"""Ill-conditioned data through the Python module, against NumPy's evaluation of the written form."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import sparsegg as sg

SIZE = 2500


@pytest.mark.parametrize(("scale", "dtype"), [(1e25, "f4"), (1e-25, "f4"), (1e200, "f8"), (1e-200, "f8")])
def test_scaled_norm_stays_in_range(scale, dtype):
    x = (np.linspace(1, 2, 1000) * scale).astype(dtype)
    actual = sg.evaluate("m = max[i](abs(x[i])); s = m * sqrt(sum[i]((x[i] / m)^2))", x=x)
    assert_allclose(actual, x.max() * np.linalg.norm(x / x.max()), rtol=1e-5)


def test_plan_returns_to_its_fast_form_after_a_fallback():
    A = sp.random_array((SIZE, SIZE), density=0.002, format="csr", rng=1)
    program = "D[i,c] = sum[j]((A[i,j] - C[c,j])^2)"
    centres = np.random.default_rng(2).random((2, SIZE))
    plan, out = sg.compile(program, {"A": A, "C": centres}, constant=["A"]), np.empty((SIZE, 2))
    first = plan(C=centres)
    for C in (A[:2].toarray(), centres):
        plan.into({"D": out}, C=C)
        expected = np.stack([((A.toarray() - centre) ** 2).sum(1) for centre in C], axis=1)
        assert_allclose(out, expected, rtol=1e-12)
    assert (out == first).all()


def test_float32_column_means_keep_their_digits():
    X = np.full((100_000, 3), 10000.3, "f4")
    for operand in (X, sp.csr_array(X), sp.coo_array(X)):
        assert_allclose(sg.evaluate("m[j] = X[i,j] / size(i)", X=operand), X[0], rtol=1e-5)

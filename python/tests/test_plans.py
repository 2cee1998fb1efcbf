import pickle
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sparsegg as sg

SPMV = "y[i] = A[i,j] * x[j]"
TWO = "b[i] = x[3-i]; a[i] = 2 * x[i]"


def test_a_plan_keeps_its_own_constants(A, rng):
    x = rng.random(8)
    plan, want = sg.compile(SPMV, {"A": A, "x": x}, constant=["A"], calls=100, threads=1), A @ x
    A.data[:] = A.indices[:] = 0
    assert (plan.inputs, plan.outputs) == (["x"], ["y"])
    assert_allclose(plan(x=x), want)
    with pytest.raises(sg.Error, match="`A` is constant"):
        plan(A=A, x=x)
    with pytest.raises(sg.Error, match="`x` is missing"):
        plan()


def test_inputs_may_change_in_every_way(A, rng):
    plan = sg.compile(SPMV, {"A": A, "x": np.ones(8)})
    for other in A.T, A[:3].astype("f4"), A.toarray():
        x = rng.random(other.shape[1])
        assert_allclose(plan(A=other, x=x), other @ x)


def test_options_reach_the_planner(A):
    inputs = {"A": A, "x": np.ones(8)}
    plan = sg.compile(SPMV, inputs, strict=True, disable="kernels", formats={"y": "compressed"})
    assert plan.summary()["recognized"] == [] and plan(**inputs).format == "compressed"
    assert sg.compile(SPMV, inputs).summary()["recognized"] == ["spmv"]
    assert str(plan) == plan.explain() and "A[i,j]" in str(plan)
    assert "<table" in plan._repr_html_() and "A[i,j]" in plan._repr_html_()
    for wrong in (
        {"threads": 0},
        {"calls": -1},
        {"device": "abacus"},
        {"formats": {"A": "?"}},
        {"constant": [1]},
    ):
        with pytest.raises(sg.Error, match=next(iter(wrong))):
            sg.compile(SPMV, inputs, **wrong)


def test_into_returns_what_a_call_would(A):
    plan = sg.compile("s = A[i,j]; B[i,j] = A[i,j]; y[i] = A[i,j]", {"A": A})
    arrays = {"y": np.empty(12), "s": np.empty(())}
    got = plan.into(arrays, A=A)
    assert list(got) == plan.outputs and got["y"] is arrays["y"] and got["s"] is arrays["s"]
    assert_allclose(np.r_[got["y"], got["s"]], np.r_[A.sum(1), A.sum()])
    assert_array_equal(got["B"].toarray(), A.toarray())
    for B in np.ones((12, 8)), np.ones((8, 12)).T, np.ones((12, 16))[::-1, ::2]:
        plan.into({"B": B}, A=A)
        assert_array_equal(B, A.toarray())


def test_into_may_overwrite_its_inputs(A):
    x, pair = np.arange(4.0), np.empty((4, 2))
    plan = sg.compile(TWO, {"x": x})
    plan.into({"b": pair[:, 0], "a": pair[:, 1]}, x=x)
    assert pair.T.tolist() == [[3, 2, 1, 0], [0, 2, 4, 6]]
    assert plan.into({"b": x}, x=x)["a"].tolist() == [0, 2, 4, 6] and x.tolist() == [3, 2, 1, 0]
    A.data[:] = 10**6
    A, want = A.astype(A.indices.dtype), 10**6 * np.diff(A.indptr)
    plan = sg.compile("y[i] = i32(sum[j](A[i,j]))", {"A": A})
    assert_array_equal(plan.into({"y": A.indices[5:17]}, A=A), want)


def test_into_refuses_unusable_arrays():
    x, both = np.arange(4.0), np.zeros(8)
    plan = sg.compile(TWO, {"x": x})
    for arrays, cause in [
        ({"a": both[:4], "b": both[3:7]}, "overlaps"),
        ({"a": np.broadcast_to(0.0, 4)}, "read-only"),
        ({"a": np.lib.stride_tricks.as_strided(both, (4,), (0,))}, "share memory"),
        ({"a": [0.0] * 4}, "not a NumPy array"),
        ({"a": np.zeros(4, ">f8")}, ">f8"),
        ({"a": np.zeros(4, "f4")}, "f32"),
        ({"a": both[:3]}, r"f64\[3\]"),
        ({"a": both[:6:2]}, r"f64\[3\]"),
        ({"c": both[:4]}, "no output named `c`"),
        ({"c": both[::2]}, "no output named `c`"),
    ]:
        with pytest.raises(sg.Error, match=cause):
            plan.into(arrays, x=x)
    assert not both.any()


def test_plans_and_programs_pickle(A):
    A, x = A.astype("f4"), np.ones(8, "f4")
    program = pickle.loads(pickle.dumps(sg.Program("y[i] = a * A[i,j] * x[j]")))
    plan = sg.compile(program, {"A": A, "x": x, "a": 2.0}, constant=["A", "a"], threads=1)
    copy = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(plan))))
    assert copy.options.settings == plan.options.settings and copy.inputs == ["x"]
    assert_array_equal(copy(x=x), plan(x=x), strict=True)
    assert type(pickle.loads(pickle.dumps(sg.Error()))) is sg.Error


def test_gradient_programs(A):
    gradient = sg.Program(SPMV).gradient("x", gradients_only=True)
    assert (gradient.gradients, gradient.seeds) == ({"x": "dx"}, {"y": "y_seed"})
    assert_allclose(sg.evaluate(gradient.program, A=A, x=np.ones(8), y_seed=np.ones(12)), A.sum(0))


def test_calls_hold_no_references(A):
    x, y = np.ones(8), np.empty(12)
    plan, watched = sg.compile(SPMV, {"A": A, "x": x}), (x, y, A.data, A.indices, x.dtype)
    before = list(map(sys.getrefcount, watched))
    for _ in range(100):
        plan.into({"y": y}, A=A, x=x), plan(A=A, x=x), sg.evaluate("s = x[i]", x=x)
    assert all(now < then + 10 for now, then in zip(map(sys.getrefcount, watched), before, strict=True))

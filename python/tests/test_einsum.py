import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sparsegg as sg

CASES = [
    ("ij,j->i", (3, 4), (4,)),
    ("ij, jk", (3, 4), (4, 2)),
    ("bA", (3, 4)),
    ("ii", (3, 3)),
    ("iij->ji", (3, 3, 2)),
    ("i,j->", (3,), (4,)),
    (",i", (), (3,)),
    ("", ()),
    ("...ij,...jk", (2, 1, 3, 4), (5, 4, 2)),
    ("i...->...", (3, 2, 2)),
    ("i...i", (3, 2, 3)),
    ("...i->i", (3,)),
    ("ij,ij->i", (3, 1), (3, 4)),
    ("ii,i->i", (1, 1), (4,)),
    ("ij,j", (3, 0), (1,)),
    ("ijk,jr,kr->ir", (3, 4, 5), (4, 2), (5, 2)),
]


@pytest.mark.parametrize("dtype", ["f8", "i1", "?"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_it_agrees_with_numpy(case, dtype, rng):
    operands = [rng.integers(3, size=shape).astype(dtype) for shape in case[1:]]
    want = np.einsum(case[0], *operands)
    assert_array_equal(sg.einsum(case[0], *operands), want, strict=True)
    sparse = sg.einsum(case[0], sg.tensor(operands[0], "csf"), *operands[1:], format="dense")
    assert_array_equal(sparse, want, strict=True)


def test_sublists_and_keywords(A, rng):
    X = rng.random((8, 2))
    assert_allclose(sg.einsum(A, [30, 1], X, [1, 0]), (A @ X).T)
    assert_allclose(sg.einsum(A, [..., 1], X, [1, 0], [..., 0], optimize=True), A @ X)
    assert sg.einsum("ij->j", A, dtype="f32", casting="same_kind").dtype == "f4"
    out = np.empty((8, 12))
    assert sg.einsum("ji", A, out=out) is out
    assert_array_equal(out, A.T.toarray())


@pytest.mark.parametrize(
    "case",
    [
        ("i", (3, 1)),
        ("ijk...", (3, 1)),
        ("ii", (3, 1)),
        ("i,i", (3,)),
        ("i,i", (3,), (4,)),
        ("i->ii", (3,)),
        ("i->j", (3,)),
        ("...->", (3,)),
        ("i]", (3, 3)),
        ("..i", (3, 3, 3)),
    ],
)
def test_it_refuses_what_numpy_does(case):
    operands = list(map(np.ones, case[1:]))
    for einsum, error in (np.einsum, ValueError), (sg.einsum, sg.Error):
        with pytest.raises(error):
            einsum(case[0], *operands)


NARROW = np.array([100, 100], "i1")


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        (("i,i,i->i", NARROW, NARROW, np.ones(2)), {}),
        (("i,i", NARROW, NARROW), {}),
        (("i,i", NARROW, NARROW), {"dtype": "i8"}),
        (("i,i->", NARROW, NARROW), {"out": np.zeros((), "i8")}),
        ((",i", 300, NARROW), {}),
        ((",i", 0.1, np.ones(2, "f4")), {}),
        ((",i", 2**63, np.ones(2, "u8")), {}),
        (("i,i", np.array([2**64 - 1], "u8"), NARROW[:1]), {}),
        (("i->i", np.ones(1)), {"out": np.zeros(3)}),
    ],
)
def test_operands_are_cast_to_the_common_type(arguments, options):
    actual = sg.einsum(*arguments, **options).copy()
    assert_array_equal(actual, np.einsum(*arguments, **options), strict=True)


def test_unsigned_results_of_every_kind(sp):
    A = np.diag(np.array([200, 15, 3], "u1"))
    expected = A @ A
    assert_array_equal(sg.einsum("ij,jk", sp.csr_array(A), sp.csr_array(A)).toarray(), expected, strict=True)
    assert_array_equal(
        sg.einsum("ij,jk,l", sp.csr_array(A), A, A[1], format="csf").to_dense()[..., 1], expected * 15
    )
    da = pytest.importorskip("dask.array")
    assert_array_equal(
        sg.einsum("ij,jk", da.from_array(A, 2), A).compute(scheduler="sync"), expected, strict=True
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"order": "X"}, "`order` must be"),
        ({"casting": "any"}, "`casting` must be"),
        ({"dtype": "f4"}, "operand 0 from float64 to float32"),
        ({"dtype": "f16"}, "float16 to sparsegg and longdouble to NumPy"),
        ({"out": [0, 0]}, "writable NumPy array"),
        ({"out": np.zeros(3)}, r"shape \(2,\)"),
        ({"out": np.zeros(2, "f4")}, "the result from float64 to float32"),
    ],
)
def test_invalid_keywords_are_named(options, cause):
    with pytest.raises(sg.Error, match=cause):
        sg.einsum("ij->i", np.ones((2, 2)), **options)


DTYPES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16", ">f8"]


def draw_operand(rng, shape, is_small):
    """An array of integer values in a random type and memory layout. Unless `is_small`, narrow integers overflow."""
    values = rng.integers(3 if is_small else 120, size=shape) * (rng.random(shape) < 0.7)
    if not shape and rng.random() < 0.3:
        return [bool, int, float, complex][rng.integers(4)](values)
    axes = rng.permutation(len(shape))
    steps = rng.choice([1, 1, 2, -1], len(shape))
    storage = np.zeros([shape[axis] * abs(steps[axis]) for axis in axes], rng.choice(DTYPES))
    operand = storage.transpose(np.argsort(axes))[(*(slice(None, None, step) for step in steps), ...)]
    operand[...] = values
    return operand


def draw_call(rng, is_small):
    extents = dict(zip("ijkL", rng.choice([0, 1, 2, 3, 4], 4, p=[0.03, 0.12, 0.3, 0.3, 0.25]), strict=True))
    terms, operands = [], []
    for _ in range(rng.integers(1, 4)):
        labels = rng.choice(list(extents), rng.integers(4))
        stretched = rng.choice([*extents, *"xxxxxxxx"])
        batch = [(), (), (2,), (3, 1)][rng.integers(4)]
        terms.append("..." * bool(batch) + "".join(labels))
        shape = (*batch, *(1 if label == stretched else int(extents[label]) for label in labels))
        operands.append(draw_operand(rng, shape, is_small))
    subscripts = ",".join(terms)
    if rng.random() < 0.7:
        subscripts += "->..." + "".join(
            rng.permutation([label for label in extents if label in subscripts and rng.random() < 0.6])
        )
    options = {
        "order": str(rng.choice(list("CFAKK"))),
        "casting": str(rng.choice(["no", "safe", "safe", "same_kind", "unsafe", "unsafe"])),
    }
    if rng.random() < 0.3:
        options["dtype"] = str(rng.choice(DTYPES[:-1]))
    return subscripts, operands, options


def list_axis_order(array):
    return sorted(
        (axis for axis in range(array.ndim) if array.shape[axis] > 1),
        key=lambda axis: -abs(array.strides[axis]),
    )


@pytest.mark.parametrize("seed", range(150))
def test_random_calls_agree_with_numpy(seed, sp):
    rng = np.random.default_rng(seed)
    subscripts, operands, options = draw_call(rng, is_small=seed % 2)
    expected_out = out = None
    if rng.random() < 0.3:
        expected_out = np.zeros(np.einsum(subscripts, *operands).shape, rng.choice(DTYPES))
        out = np.ones_like(expected_out)
    dtypes = [np.asarray(operand).dtype for operand in (*operands, *[out] * (out is not None))]
    computed = np.dtype(options.get("dtype") or np.result_type(*dtypes))
    is_inexact = [dtype.kind in "fc" for dtype in (computed, *dtypes)]
    if seed % 2 == 0 and (computed == "f2" or (is_inexact[0] and out is not None and not is_inexact[-1])):
        # The result would overflow in floating point, where the order of operations matters.
        operands = [
            np.asarray(np.asarray(operand) != 0).astype(dtype)
            for operand, dtype in zip(operands, dtypes, strict=False)
        ]
    with warnings.catch_warnings(action="ignore"):
        try:
            expected = np.einsum(subscripts, *operands, out=expected_out, **options)
        except TypeError:
            with pytest.raises(sg.Error, match="cannot cast"):
                sg.einsum(subscripts, *operands, out=out, **options)
            return
        first = operands[0]
        is_sparse = np.ndim(first) == 2 and first.dtype not in ("f2", ">f8") and rng.random() < 0.7
        if is_sparse:
            operands[0] = getattr(sp, rng.choice(["csr_array", "csc_array", "coo_array"]))(first)
        actual = sg.einsum(subscripts, *operands, out=out, **options, format="dense" if is_sparse else None)
    assert out is None or actual is out
    expected = expected.astype(expected.dtype.newbyteorder("="), copy=False) if out is None else expected
    if computed.kind in "fc" and expected.dtype.kind in "fc":
        assert_allclose(actual, expected, rtol=16 * np.finfo(computed).eps, strict=True)
    else:
        assert_array_equal(actual, expected, strict=True)
    is_view = np.shares_memory(expected, first)
    if (
        expected.size
        and (options["order"] in "CF" or not is_sparse)
        and (options["order"] == "K" or not is_view)
    ):
        assert list_axis_order(actual) == list_axis_order(expected)

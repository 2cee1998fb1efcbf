import pickle

import numpy as np
import pytest

import sparsegg as sg

torch = pytest.importorskip("torch")
from sparsegg.torch import function, with_values  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:Sparse .*:UserWarning")

ATTENTION = """
S[i,j] = Q[i,d] * K[j,d]
m[i]   = max[j](where(A[i,j] != 0, S[i,j], -inf))
E[i,j] = where(A[i,j] != 0, exp(S[i,j] - m[i]), 0)
z[i]   = E[i,j]
H[i,f] = where(A[i,j] != 0, E[i,j] / z[i], 0) * V[j,f]
"""
PROGRAMS = {
    "attention": (ATTENTION, {"Q": (6, 3), "K": (5, 3), "V": (5, 2)}),
    "gcn": (
        "H[i,g] = relu(sum[j,f](A[i,j] * X[j,f] * W[f,g]) + b[g])",
        {"X": (5, 3), "W": (3, 2), "b": (2,)},
    ),
    "low_rank": ("s = sum[i,j]((A[i,j] - sum[r](U[i,r] * V[j,r]))^2)", {"U": (6, 2), "V": (5, 2)}),
    "observed": (
        "s = sum[i,j](where(A[i,j] != 0, (A[i,j] - sum[r](U[i,r] * V[j,r]))^2, 0))",
        {"U": (6, 2), "V": (5, 2)},
    ),
}
SPMV = "y[i] = A[i,j] * x[j]"
LAYOUTS = [torch.sparse_csr, torch.sparse_coo, torch.sparse_csc]


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def leaf(*shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype, requires_grad=True)


def pattern(layout=torch.sparse_csr):
    """It has an empty row."""
    A = (torch.rand(6, 5) < 0.5).double()
    A[2] = 0
    return A.to_sparse(layout=layout)


def check(text, A, values, **dense):
    """Compares the gradients for A's values and the dense inputs with finite differences."""
    compiled = function(text)

    def call(values, *others):
        results = compiled(A=with_values(A, values), **dict(zip(dense, others, strict=True)))
        return tuple(one.to_dense() for one in (results.values() if isinstance(results, dict) else [results]))

    assert torch.autograd.gradcheck(call, (values, *dense.values()))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", PROGRAMS)
def test_gradcheck(name, layout):
    (text, shapes), A = PROGRAMS[name], pattern(layout)
    check(text, A, leaf(A._nnz()), **{name: leaf(*shape) for name, shape in shapes.items()})


def test_attention_with_a_constant_graph_matches_dense_pytorch():
    A, inputs = pattern(), {name: leaf(*shape) for name, shape in PROGRAMS["attention"][1].items()}
    Q, K, V = inputs.values()
    want = (Q @ K.T).masked_fill(A.to_dense() == 0, -1e30).softmax(1) * A.to_dense() @ V
    layer = function(ATTENTION, sg.Options(threads=1), constant={"A": A})
    A.values().zero_()
    for _ in range(2):
        got = pickle.loads(pickle.dumps(layer))(**inputs) + layer(**inputs)
        pair = (
            [one, *torch.autograd.grad(one.square().sum(), (Q, K, V), retain_graph=True)]
            for one in (got, 2 * want)
        )
        torch.testing.assert_close(*pair)
    assert len(layer.plans) == 2


@pytest.mark.parametrize("layout", LAYOUTS)
def test_stored_zeros_get_gradients(layout):
    A = pattern(layout)
    check(SPMV, A, torch.zeros(A._nnz(), dtype=torch.float64, requires_grad=True), x=leaf(5))


def test_unsorted_and_repeated_entries_get_their_own_gradients():
    listed = torch.sparse_coo_tensor([[1, 0, 1], [2, 1, 2]], torch.ones(3), (2, 3))
    rows = torch.sparse_csr_tensor([0, 2, 3], [2, 0, 1], torch.ones(3), (2, 3), check_invariants=False)
    for A in listed, rows:
        check("y[i] = A[i,j]^2 * x[j]", A, leaf(3), x=leaf(3))


def test_sparse_several_and_complex_outputs():
    A = pattern()
    check("B[i,j] = A[i,j] * A[i,j] * x[j]; y[j] = A[i,j] * x[j]", A, leaf(A._nnz()), x=leaf(5))
    check("s = sum[i:5,j](A[i,j] * A[j+1,i] * x[j])", A, leaf(A._nnz()), x=leaf(5))
    check(SPMV, A, leaf(A._nnz(), dtype=torch.cdouble), x=leaf(5, dtype=torch.cdouble))
    check("s = sum[i,j](abs(A[i,j] * x[j]))", A, leaf(A._nnz()), x=leaf(5, dtype=torch.cdouble))


@pytest.mark.parametrize("layout", LAYOUTS[:2])
def test_a_sparse_leaf_gets_a_gradient_on_its_pattern(layout):
    A, x = pattern(layout).requires_grad_(), torch.arange(1.0, 6).double()
    function(SPMV)(A=A, x=x).sum().backward()
    assert (A.grad.layout, A.grad._nnz()) == (layout, A._nnz())
    torch.testing.assert_close(A.grad.to_dense(), A.detach().to_dense() * x)


def test_sparse_results_feed_other_functions_without_becoming_dense():
    n = 10**6
    A, values = torch.sparse_coo_tensor([[0, n - 1], [5, 7]], [1.0, 1.0], (n, n)).coalesce(), leaf(2)
    B = function("B[i,j] = A[j,i]^2")(A=with_values(A, values))
    function("s = a * B[i,j]")(B=B, a=3).backward()
    torch.testing.assert_close(values.grad, 6 * values.detach())


def test_other_types_and_inputs():
    pytest.importorskip("ml_dtypes")
    x = torch.ones(4, dtype=torch.bfloat16, requires_grad=True)
    got = function("y[i] = a * x[i]; n = sum[i](w[i] > 0)")(x=x, a=3.0, w=np.arange(3))
    got["y"].sum().backward()
    assert (got["y"].dtype, got["n"].item(), x.grad.tolist()) == (torch.bfloat16, 2, [3] * 4)


def test_mistakes():
    call, x = function(SPMV), leaf(5)
    for A, cause in [
        (torch.ones(6, 5, device="meta"), "CPU"),
        (torch.ones(6, 5).to_sparse(1), "dense dimensions"),
        (torch.sparse_csr_tensor([0, 1], [9], [1.0], (1, 5), check_invariants=False), "below 5"),
    ]:
        with pytest.raises(sg.Error, match=cause):
            call(A=A, x=x)
    with pytest.raises(sg.Error, match="constant"):
        function(SPMV, constant={"x": x})

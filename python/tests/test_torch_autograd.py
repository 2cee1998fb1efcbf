"""Higher derivatives, forward mode, sparse patterns, memory ownership, promotion and tracing."""

import itertools

import numpy as np
import pytest

torch = pytest.importorskip("torch")
from torch.autograd import forward_ad  # noqa: E402
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402
from torch.testing import assert_close  # noqa: E402

import sparsegg as sg  # noqa: E402
from sparsegg.torch import function, with_values  # noqa: E402

pytestmark = pytest.mark.filterwarnings(
    "ignore:Sparse .*:UserWarning", "ignore:.*torch.jit:DeprecationWarning"
)

MATRIX = torch.tensor([[0.0, 2, -1], [3, 0, 0], [0, 1, 4]], dtype=torch.float64)
LAYOUTS = [torch.sparse_csr, torch.sparse_csc, torch.sparse_coo]
SPMV = function("y[i] = A[i,j] * x[j]")


def make_leaf(*values, dtype=torch.float64):
    return torch.tensor(values, dtype=dtype, requires_grad=True)


@pytest.mark.parametrize(
    ("program", "reference", "values"),
    [
        ("s = sum[i](x[i]^4)", lambda x: (x**4).sum(), (1.0, -2.0, 0.0)),
        ("s = prod[i](x[i])", lambda x: x[0] * x[1] * x[2] * x[3], (0.0, 0.0, 0.0, 5.0)),
    ],
)
def test_derivatives_up_to_the_third(program, reference, values):
    def compute_derivatives(call):
        x = make_leaf(*values)
        results = [call(x)]
        for _ in range(3):
            weighted = (results[-1] * torch.arange(1, len(x) + 1)).sum()
            results += torch.autograd.grad(weighted, x, create_graph=True)
        return results

    layer = function(program)
    # The second call takes the plan that also computes the gradient.
    for _ in range(2):
        assert_close(compute_derivatives(lambda x: layer(x=x)), compute_derivatives(reference))


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
def test_forward_and_mixed_modes_match_finite_differences(dtype):
    layer, A = function("y[i] = A[i,j] * x[j]^2 * conj(x[i])"), MATRIX.to_sparse_csr()
    x = torch.randn(3, dtype=dtype, generator=torch.Generator().manual_seed(0), requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: layer(A=A, x=x), x, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(lambda x: layer(A=A, x=x), x, check_fwd_over_rev=True)


def test_forward_mode_over_a_cached_loss_gradient():
    loss, x = function("s = sum[i](x[i]^3)"), make_leaf(1, 2)
    loss(x=x)
    with forward_ad.dual_level():
        (gradient,) = torch.autograd.grad(loss(x=forward_ad.make_dual(x, torch.ones_like(x))), x)
        assert_close(forward_ad.unpack_dual(gradient).tangent, 6 * x)


def test_function_transforms():
    layer, x = (
        function("s = A[i,j] * x[i] * x[j]^2", constant={"A": MATRIX.to_sparse_csr()}),
        make_leaf(1, 2, 3),
    )
    for transform in (
        torch.func.grad,
        torch.func.hessian,
        lambda own: torch.func.jacfwd(torch.func.jacfwd(own)),
    ):
        assert_close(transform(lambda x: layer(x=x))(x), transform(lambda x: x @ MATRIX @ x**2)(x))


def test_jvp_by_sparse_values():
    A, values, x = MATRIX.to_sparse_csr(), torch.zeros(5).double(), torch.ones(3).double()
    _, tangent = torch.autograd.functional.jvp(
        lambda own: SPMV(A=with_values(A, own), x=x), values, A.values()
    )
    assert_close(tangent, MATRIX @ x)
    with forward_ad.dual_level(), pytest.raises(sg.Error, match="sparse tensor a tangent"):
        with_values(A, forward_ad.make_dual(values, values))


def test_an_unused_output_adds_nothing_to_the_gradient():
    x = make_leaf(0, 4)
    function("y[i] = 3 * x[i]; z[i] = sqrt(x[i])")(x=x)["y"].sum().backward()
    assert x.grad.tolist() == [3, 3]


def test_an_input_that_gives_only_a_size_gets_no_gradient():
    x, w = make_leaf(1, 2), make_leaf(1, 2, 3)
    function("s = x[i] * size(w,0)")(x=x, w=w).backward()
    assert (x.grad.tolist(), w.grad) == ([3, 3], None)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_sparse_column_serves_as_a_vector(layout):
    column, values = MATRIX[:, 1:2].to_sparse(layout=layout), make_leaf(0, 1)
    SPMV(A=MATRIX, x=with_values(column, values)).sum().backward()
    assert_close(values.grad, MATRIX.sum(0)[[0, 2]])


def test_repeated_coordinates_are_counted_once():
    coordinates, values, x = [[1, 0, 1, 1], [2, 0, 2, 0]], make_leaf(1, 2, 3, 4), make_leaf(5, 6, 7)
    SPMV(A=torch.sparse_coo_tensor(coordinates, values, (2, 3)), x=x).sum().backward()
    assert values.grad.tolist() == [7, 5, 7, 5]
    A = torch.sparse_coo_tensor(coordinates, values.detach(), (2, 3), requires_grad=True)
    SPMV(A=A, x=x).sum().backward()
    assert A.grad.to_dense().tolist() == [[5, 0, 0], [5, 0, 7]]


@pytest.mark.parametrize(
    ("program", "reference"),
    [
        ("C[i,k] = B[i,j] * A[j,k]", lambda A, B, x: B @ A),
        ("C[i,j] = A[i,j] * x[j] - B[j,i]", lambda A, B, x: A * x - B.T),
        (
            "C[i,j] = select(i < j, expm1(B[i,j]) + A[i,j] * x[i])",
            lambda A, B, x: (B.expm1() + A * x[:, None]).triu(1),
        ),
        (
            "T[i,j] = pad(B[i+1,j]); C[i,j,k] = (T[i,j] + A[i,j] * x[0]) * (1 + x[k])",
            lambda A, B, x: (torch.cat([B[1:], 0 * B[:1]]) + A * x[0])[..., None] * (1 + x),
        ),
    ],
)
def test_results_keep_entries_that_are_computed_zeros(program, reference):
    A, values, x = MATRIX.to_sparse_csr(), make_leaf(0, 0, 0, 0, 0), make_leaf(0, 0, 0)
    layer = function(program, constant={"A": A})
    inputs = {"B": with_values(A, values), "x": x}
    actual = layer(**{name: inputs[name] for name in inputs if name in layer.program.inputs})
    expected = reference(MATRIX, torch.zeros_like(MATRIX).masked_scatter(MATRIX != 0, values), x)
    assert 0 < actual._nnz() < actual.numel()
    weights = torch.arange(1, actual.numel() + 1).reshape(actual.shape)
    gradients = [
        torch.autograd.grad((own.to_dense() * weights).sum(), (values, x), materialize_grads=True)
        for own in (actual, expected)
    ]
    assert_close(*gradients)


@pytest.mark.parametrize("format", ["csr", "coo"])
def test_a_requested_sparse_format_keeps_every_entry_of_a_dense_result(format):
    x = make_leaf(0, 2)
    C = function("C[i,j] = x[i] * x[j]", sg.Options(formats={"C": format}))(x=x).to_dense()
    assert_close((C, *torch.autograd.grad(C.sum(), x)), (x.outer(x), 2 * x.sum().expand(2)))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_later_changes_to_inputs_do_not_reach_the_gradient(layout):
    A, x, scale = MATRIX.to_sparse(layout=layout), make_leaf(1, 1, 1), np.ones(3)
    loss = function("y[i] = A[i,j] * x[j] * scale[j]")(A=A, x=x, scale=scale).sum()
    A.values().data.mul_(50)
    A.zero_()
    scale[:] = 9
    loss.backward()
    assert_close(x.grad, MATRIX.sum(0))


def test_changed_weights_and_dense_inputs():
    weights, x, dense = make_leaf(1, 1, 1, 1, 1), make_leaf(1, 1, 1), MATRIX.clone()
    A = with_values(MATRIX.to_sparse_csr(), weights)
    sparse_loss, dense_loss = SPMV(A=A, x=x).sum(), SPMV(A=dense, x=x).sum()
    with torch.no_grad():
        weights.mul_(50)
        dense.mul_(50)
    sparse_loss.backward()
    assert x.grad.tolist() == [1, 2, 2]
    with pytest.raises(RuntimeError, match="inplace"):
        dense_loss.backward()
    with pytest.raises(RuntimeError, match="second time"):
        SPMV(A=A, x=x).sum().backward()


@pytest.mark.parametrize("layout", [torch.sparse_csr, torch.sparse_coo])
def test_gradients_and_results_own_their_indices(layout):
    A, x = MATRIX.to_sparse(layout=layout).requires_grad_(), torch.ones(3).double()
    y = SPMV(A=A, x=x).sum()
    for _ in range(2):
        (gradient,) = torch.autograd.grad(y, A, retain_graph=True)
        assert_close(gradient.to_dense(), (MATRIX != 0).double())
        for owned in gradient, function("C[i,j] = 2 * A[i,j]")(A=A.detach()), with_values(A, x.new_ones(5)):
            (owned._indices() if owned.layout == torch.sparse_coo else owned.col_indices()).zero_()
    assert_close(A.detach().to_dense(), MATRIX)


def test_inputs_stay_resizable():
    A, x, seed = MATRIX.to_sparse(), make_leaf(1, 2, 3), torch.ones(3).double()
    SPMV(A=A, x=x).backward(seed)
    function("s = x[i]", constant={"x": seed})()
    for tensor in x, seed, A._indices(), A._values():
        assert tensor.untyped_storage().resizable()


DTYPES = [torch.bool, torch.int8, torch.int64, torch.float16, torch.float32, torch.float64, torch.complex64]


def test_pairs_promote_as_in_pytorch():
    layer = function("product[i] = a[i] * b[i]; scaled[i] = a[i] * s; quotient[i] = a[i] / b[i]")
    for left, right in itertools.product(DTYPES, repeat=2):
        if (left, right) != (torch.float16, torch.complex64):
            a, b = torch.tensor([3, 5]).to(left), torch.tensor([2, 4]).to(right)
            expected = {"product": a * b, "scaled": a * b[0], "quotient": a / b}
            assert_close(layer(a=a, b=b, s=b[0]), expected)


@pytest.mark.parametrize("default", [torch.float32, torch.float64])
def test_integers_and_numbers_promote_to_the_default_type(default):
    layer = function(
        "a[i] = sqrt(n[i]); b[i] = n[i] * t; c[i] = where(n[i] > 1, 0.5, 0); d = prod[i](n[i] > 0)"
    )
    n, previous = torch.tensor([1, 100], dtype=torch.int8), torch.get_default_dtype()
    torch.set_default_dtype(default)
    try:
        expected = {"a": n.sqrt(), "b": n * 2.5, "c": torch.where(n > 1, 0.5, 0), "d": (n > 0).prod()}
        assert_close(layer(n=n, t=2.5), expected)
    finally:
        torch.set_default_dtype(previous)


class Layer(torch.nn.Module):
    def forward(self, x):
        return SPMV(A=MATRIX, x=x) + 1


@pytest.mark.parametrize(
    "trace",
    [
        lambda x: torch.jit.trace(Layer(), x, check_trace=False),
        lambda x: make_fx(Layer())(x),
        lambda x: make_fx(Layer(), pre_dispatch=True)(x),
        lambda x: torch.fx.symbolic_trace(Layer()),
        lambda x: torch.export.export(Layer(), (x,), strict=False),
    ],
)
def test_tracing_is_rejected(trace):
    with pytest.raises(sg.Error, match="cannot be traced"):
        trace(torch.ones(3).double())


def test_tracing_only_the_backward_pass_is_rejected():
    x = make_leaf(1, 2, 3)
    y = Layer()(x)
    with pytest.raises(sg.Error, match="cannot be traced"):
        make_fx(lambda seed: torch.autograd.grad(y, x, seed))(torch.ones(3).double())


def test_torch_compile_runs_the_function_on_each_call():
    compiled = torch.compile(Layer(), backend="eager")
    for x in make_leaf(1, 2, 3), make_leaf(4, 0, -1):
        y = compiled(x)
        assert_close((y, *torch.autograd.grad(y.sum(), x)), (MATRIX @ x + 1, MATRIX.sum(0)))

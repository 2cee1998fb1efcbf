import time

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sparsegg as sg

da = pytest.importorskip("dask.array")
sp = pytest.importorskip("scipy.sparse")
import dask  # noqa: E402

N = 60
CLUSTER_PROGRAMS = [
    "Y[i,k] = A[i,j] * U[j,k]",
    "z[k] = A[i,k] * A[i,j] * x[j]",
    """degree[i] = max(sum[j](A[i,j]), 1)
       new[j] = 0.15 / size(j) + 0.85 * A[i,j] * x[i] / degree[i]
       change = sum[j](abs(new[j] - x[j]))
       output new, change""",
    "G[i,r] = (sum[s](U[i,s] * V[j,s]) - A[i,j]) * V[j,r]",
]
ATTENTION = """S[i,j] = U[i,d] * V[j,d]
    m[i] = max[j](where(A[i,j] != 0, S[i,j], -inf))
    E[i,j] = where(A[i,j] != 0, exp(S[i,j] - m[i]), 0)
    z[i] = E[i,j]
    H[i,f] = where(A[i,j] != 0, E[i,j] / z[i], 0) * V[j,f]"""
PROGRAMS = [
    *CLUSTER_PROGRAMS,
    ATTENTION,
    str(sg.Program(ATTENTION + "; loss = H[i,f]^2 * U[i,f]").gradient(["U", "V"]).program),
    "P[i,j] = U[i,r] * V[j,r]; S[i,j] = P[i,j] * A[i,j]",
    "C[i,k] = A[i,j] * A[j,k]",
    "C[i,k] = relu(sum[j](A[i,j] * A[k,j]) - 0.2) * A[i,k]",
    "t = A[i,j] * A[j,k] * A[i,k]",
    "E[i,j] = exp(A[i,j]); T[i,j,r] = A[i,j] * U[j,r]",
    "y[i] = min[j](where(i > j, A[i,j] - j / size(j), i))",
    "p = prod[i,j](1 + A[i,j] / 9); a[i] = any[j](A[i,j] > 0.9)",
    "b = all[i](x[i] > 0); n = sum[i,j](A[i,j] > 0)",
    "y[i] = sum[k:3](x[i+k] * (k - 1)); d[i] = A[i,i] + A[59-i,7]; e[i] = A[2*i+1,j]",
    "c[i] = concat[i](x[i], sum[j](A[i,j])); s[i] = pad(x[i-1]) + 2j",
    "h[i] = f16(A[i,j]) * f16(x[j]); w = sum[i](i8(100 * x[i]))",
]


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    A = sp.csr_array(rng.random((N, N)) * (rng.random((N, N)) < 0.1))
    return {"A": A, "x": rng.random(N), "U": rng.random((N, 4)), "V": rng.random((N, 4))}


def chunked(value, chunks):
    return da.from_array(value, chunks[: value.ndim], asarray=False)


def dense(value):
    return sg.tensor(value).to_dense()


def assert_same(got, want):
    for own, other in zip(
        *([*one.values()] if isinstance(want, dict) else [one] for one in (got, want)), strict=True
    ):
        assert type(own) is type(other)
        assert_allclose(
            dense(own), dense(other), rtol=max(1e-9, 2e-3 * (own.dtype == "f2")), atol=1e-12, strict=True
        )


@pytest.mark.parametrize("layout", ["grid", "rows", "local"])
@pytest.mark.parametrize("text", PROGRAMS, ids=range(len(PROGRAMS)))
def test_chunks_do_not_change_the_result(data, text, layout):
    inputs = {name: data[name] for name in sg.Program(text).inputs}
    spread = {name: chunked(value, (20, 2)) for name, value in inputs.items()}
    if "A" in inputs:
        A = inputs["A"]
        spread["A"] = {"grid": chunked(A, (30, (40, 20))), "rows": chunked(A, (30, N)), "local": A}[layout]
        if list(inputs) == ["A"] and layout == "local":
            spread["A"] = chunked(A, (30, 30)).map_blocks(
                lambda block: block.tocoo(), meta=sp.coo_array((0, 0))
            )
    lazy = sg.evaluate(text, **spread)
    assert all(isinstance(one, da.Array) for one in (lazy.values() if isinstance(lazy, dict) else [lazy]))
    assert_same(dask.compute(lazy, scheduler="sync")[0], sg.evaluate(text, **inputs))


def test_no_task_makes_anything_large(data):
    from dask.callbacks import Callback

    sizes = []

    def note(key, result, *_):
        if "sparsegg" in key[0]:
            sizes.append(result.size)

    inputs = {name: chunked(data[name], (30, 30)) for name in "AUV"}
    with Callback(posttask=note):
        sg.evaluate(ATTENTION, **inputs).compute(scheduler="sync", optimize_graph=False)
    assert 0 < max(sizes) <= 30 * 4


def test_other_kinds_of_input(data):
    A, x = data["A"], data["x"].astype("f4")
    column, empty = da.from_array(x[:, None], ((0, 25, 0, 35), 1)), da.ones((3, 0), chunks=2)
    text = "y[i] = a * x[i]; z[i] = E[i,j]; s = b * T[i,j] * x[j]"
    others = {"a": 2.0, "T": sg.tensor(A, fill=1)}
    got = dask.compute(sg.evaluate(text, x=column, E=empty, b=da.ones(()), **others))[0]
    assert_same(got, sg.evaluate(text, x=x, E=np.ones((3, 0)), b=np.ones(()), **others))
    assert_allclose(sg.einsum("ij->ji", chunked(A, (30, 20)), format="dense").compute(), A.T.toarray())


def test_blocks_from_the_sparse_package(data):
    sparse = pytest.importorskip("sparse")
    A = chunked(data["A"], (30, 20)).map_blocks(sparse.COO.from_scipy_sparse, meta=sparse.zeros((0, 0)))
    assert_allclose(sg.einsum("ij,j", A, data["x"]).compute(), data["A"] @ data["x"])


def test_mistakes_are_found_before_anything_runs(data):
    A, x = chunked(data["A"], (30, 30)), chunked(data["x"], (30,))
    for text, inputs, cause in [
        ("y[i] = sum[j,k:3](A[i+k,j])", {"A": A}, "give axis 0 of `A` a single chunk"),
        ("s = x[i]", {"x": x[x > 0]}, "unknown size"),
        ("y[i] = A[i,j] * x[j]", {"A": A, "x": x[1:]}, "59"),
        ("y[i] = A[i,j] * x[j]", {"A": A}, "`x`"),
        ("y[i] = A[i,j] * x[j]", {"A": A, "x": None}, "`x`"),
    ]:
        with pytest.raises(sg.Error, match=cause):
            sg.evaluate(text, **inputs)
    with pytest.raises(sg.Error, match="Dask"):
        sg.compile("s = x[i]", {"x": x})


@pytest.mark.parametrize("stops_a_worker", [False, True])
def test_on_a_cluster_of_two_processes(data, stops_a_worker, tmp_path):
    distributed = pytest.importorskip("distributed")
    gate = tmp_path / "open"

    def arrive(block, block_id=None):
        """The last block waits, so that no result can be complete before the gate opens."""
        while block_id == (2, 2) and not gate.exists():
            time.sleep(0.02)
        return block

    spread = {name: chunked(value, (20, 20)) for name, value in data.items()}
    spread["A"] = spread["A"].map_blocks(arrive, meta=spread["A"]._meta)
    programs = list(map(sg.Program, CLUSTER_PROGRAMS))
    lazy = [sg.evaluate(one, **{name: spread[name] for name in one.inputs}) for one in programs]
    settings = {
        "host": "127.0.0.1",
        "scheduler_port": 0,
        "dashboard_address": None,
        "local_directory": tmp_path,
    }
    settings["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=2, processes=True, **settings) as cluster,
        distributed.Client(cluster) as client,
    ):
        future = client.compute(dask.delayed(lazy))
        try:
            deadline, holders = time.monotonic() + 120, []
            while not holders:
                assert time.monotonic() < deadline
                time.sleep(0.05)
                holders = [at for at, keys in client.has_what().items() if "sparsegg" in str(keys)]
            if stops_a_worker:
                nanny = next(one for one in cluster.workers.values() if one.worker_address == holders[0])
                cluster.sync(nanny.process.process.kill)
            assert not future.done()
        finally:
            gate.touch()
        results = future.result(timeout=180)
        assert (holders[0] not in client.nthreads()) == stops_a_worker
    for got, program in zip(results, programs, strict=True):
        assert_same(got, sg.evaluate(program, **{name: data[name] for name in program.inputs}))


@pytest.mark.parametrize("kind", ["dense", "csr", "coo", "tensor"])
@pytest.mark.parametrize("chunks", [(2,), (4,)])
def test_graphs_copy_their_local_inputs(kind, chunks):
    matrix = np.arange(1.0, 17).reshape(4, 4)
    source = (
        matrix.copy() if kind == "dense" else sp.coo_array(matrix).asformat("coo" if kind == "coo" else "csr")
    )
    local = sg.tensor(source) if kind == "tensor" else source
    result = sg.evaluate("y[i] = A[i,j] * x[j]", A=local, x=chunked(np.ones(4), chunks))
    (source if kind == "dense" else source.data)[...] = -1
    assert_allclose(result.compute(scheduler="sync"), matrix.sum(1))

"""Checks the CUDA back end on a GPU, then times it beside direct cuSPARSE calls and PyTorch.

It needs the prebuilt test binary, and sparsegg, SciPy and PyTorch in Python. A ratio is a peer's median
time over ours, with every tensor on the GPU, so above 1 we are ahead. It exits 1 on a failed test, a
wrong result, a missed target, or a benchmark that the time limit cut short. docs/gpu.md has the commands.
"""

import argparse
import os
import shlex
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from cusparse import Cusparse

import sparsegg as sg

ROOT = Path(__file__).resolve().parent.parent
SINGLE, FUSED = 0.95, 2.0  # the targets: over cuSPARSE's best algorithm, and over chained calls

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("suite", type=Path, help="the binary that `cargo test --test suite --no-run` builds")
parser.add_argument("--also", action="append", default=[], metavar="COMMAND", help="another check to run")
parser.add_argument("--cases", type=int, default=200, help="random programs of each kind")
parser.add_argument("--seconds", type=float, default=450, help="start nothing new after this long")
parser.add_argument(
    "--rehearse", action="store_true", help="tiny sizes and no targets, for the tests' double"
)
args = parser.parse_args()
warnings.simplefilter("ignore")

DEVICE = "cpu" if args.rehearse else "cuda"
DEADLINE = time.monotonic() + args.seconds
Call = Callable[[], Any]


def failed_checks() -> list[str]:
    """Runs the test suite and the other checks side by side."""
    suite = [str(args.suite.resolve()), "cuda::", "--skip", "cuda::plans::", "--quiet"]
    settings = os.environ | {"SPARSEGG_TEST_GPU": "1", "PROPTEST_CASES": str(args.cases)}
    running = {"the test suite": subprocess.Popen(suite, cwd=ROOT, env=settings)}
    running |= {command: subprocess.Popen(shlex.split(command)) for command in args.also}
    failed, until = [], time.monotonic() + args.seconds / 2
    for name, process in running.items():
        try:
            if process.wait(max(until - time.monotonic(), 0)):
                failed.append(f"{name} failed")
        except subprocess.TimeoutExpired:
            process.kill()
            failed.append(f"{name} took too long")
    return failed


def random(*shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return torch.rand(shape, dtype=dtype, device=DEVICE)


def matrix(kind: str, n: int, entries: int) -> torch.Tensor:
    """A square CSR matrix of about that many entries, with 32-bit indices."""

    def spread(power: float) -> torch.Tensor:
        return (random(entries, dtype=torch.float64) ** power * n).long()

    rows = spread(3 if kind == "skewed" else 1)
    columns = (rows + spread(1) % 1000) % n if kind == "banded" else spread(1)
    if kind == "skewed":
        rows = torch.randperm(n, device=DEVICE)[rows]
    keys = torch.unique(rows * n + columns)
    starts = torch.searchsorted(keys, torch.arange(n + 1, device=DEVICE) * n)
    return torch.sparse_csr_tensor(starts.int(), (keys % n).int(), random(len(keys)) + 0.5, (n, n))


def with_values(A: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    return torch.sparse_csr_tensor(A.crow_indices(), A.col_indices(), values, A.shape)


def on_host(A: torch.Tensor) -> sp.csr_array:
    parts = (A.values(), A.col_indices(), A.crow_indices())
    return sp.csr_array(tuple(part.cpu().numpy() for part in parts), tuple(A.shape))


def rows_of(A: torch.Tensor) -> torch.Tensor:
    return torch.repeat_interleave(A.crow_indices().diff().long())


def sampled(A: torch.Tensor, U: torch.Tensor, V: torch.Tensor) -> torch.Tensor:
    return torch.sparse.sampled_addmm(A, U, V.T, beta=0).values()


@dataclass
class Job:
    name: str
    program: str
    inputs: dict[str, Any]
    by_torch: Call  # which also gives the result to compare with
    target: float
    direct: Callable[[dict[str, Any]], dict[str, Call]] | None = None  # a call for each algorithm
    constants: dict[str, Any] = field(default_factory=dict)
    afterwards: Call | None = None  # what the direct call leaves undone


def single_kernels(A: torch.Tensor, library: Cusparse) -> Iterator[Job]:
    n, host, wide = A.shape[0], on_host(A), with_values(A, A.values().double())
    x, wide_host = random(n, dtype=torch.float64), host.astype("f8")
    spmv, spmm = "y[i] = A[i,j] * x[j]", "Y[i,k] = A[i,j] * X[j,k]"
    yield Job(
        "spmv",
        spmv,
        {"x": x},
        lambda: wide @ x,
        SINGLE,
        lambda d: library.spmv(wide_host, **d),
        {"A": wide_host},
    )
    for X in (random(n, 32), random(n, 128)):
        name = f"spmm{X.shape[1]}"
        yield Job(
            name, spmm, {"X": X}, lambda X=X: A @ X, SINGLE, lambda d: library.spmm(host, **d), {"A": host}
        )
    U, V = random(n, 64), random(n, 64)
    sddmm = "S[i,j] = A[i,j] * U[i,k] * V[j,k]"
    yield Job(
        "sddmm",
        sddmm,
        {"U": U, "V": V},
        lambda: sampled(A, U, V) * A.values(),
        SINGLE,
        lambda d: library.sddmm(host, **d),
        {"A": host},
        lambda: A.values() * A.values(),
    )
    if host.nnz <= 10 * n:
        yield Job("spgemm", "C[i,k] = A[i,j] * B[j,k]", {"A": host, "B": host}, lambda: A @ A, SINGLE)


def attention(A: torch.Tensor) -> Job:
    n, rows = A.shape[0], rows_of(A)
    Q, K, V = random(n, 32), random(n, 32), random(n, 32)

    def by_torch() -> torch.Tensor:
        e = sampled(A, Q, K)
        e = torch.exp(e - e.new_full((n,), -torch.inf).scatter_reduce_(0, rows, e, "amax")[rows])
        return with_values(A, e / e.new_zeros(n).index_add_(0, rows, e)[rows]) @ V

    program = (ROOT / "tests/cases/attention.sg").read_text()
    return Job("attention", program, {"Q": Q, "K": K, "V": V}, by_torch, FUSED, None, {"A": on_host(A)})


def gcn(A: torch.Tensor) -> Job:
    X, W, b = random(A.shape[0], 128), random(128, 32) - 0.5, random(32)
    program = "H[i,g] = relu(sum[j,f](A[i,j] * X[j,f] * W[f,g]) + b[g])"
    return Job(
        "gcn",
        program,
        {"X": X, "W": W, "b": b},
        lambda: (A @ (X @ W)).add_(b).relu_(),
        FUSED,
        None,
        {"A": on_host(A)},
    )


def observed_loss(A: torch.Tensor) -> Job:
    U, V = random(A.shape[0], 32), random(A.shape[0], 32)

    def by_torch() -> torch.Tensor:
        error = sampled(A, U, V).sub_(A.values())
        return error @ error

    program = "s = sum[i,j](where(A[i,j] != 0, (A[i,j] - sum[r](U[i,r] * V[j,r]))^2, 0))"
    return Job("observed_loss", program, {"U": U, "V": V}, by_torch, FUSED, None, {"A": on_host(A)})


def mttkrp(A: torch.Tensor) -> Job:
    """The tensor whose fibres are A's rows, sixteen to a slice."""
    n, host = A.shape[0], on_host(A).tocoo()
    fibres, B, C = torch.arange(n, dtype=torch.int32, device=DEVICE), random(n, 32), random(n, 32)
    starts = torch.arange(0, n + 1, 16, dtype=torch.int32, device=DEVICE)
    slices = torch.sparse_csr_tensor(starts, fibres, torch.ones(n, device=DEVICE), (n // 16, n))
    j = torch.randperm(n, device=DEVICE).view(-1, 16).sort().values.flatten()
    T = sp.coo_array(
        (host.data, (host.row // 16, j.int().cpu().numpy()[host.row], host.col)), (n // 16, n, n)
    )
    program = "M[i,r] = T[i,j,k] * B[j,r] * C[k,r]"
    return Job(
        "mttkrp", program, {"B": B, "C": C}, lambda: slices @ (A @ C).mul_(B[j]), FUSED, None, {"T": T}
    )


def seconds(call: Call) -> float:
    """The median of up to 20 calls, each waited for, after a first that may prepare."""
    times: list[float] = []
    while len(times) < 4 or (len(times) < 21 and sum(times[1:]) < 0.2):
        start = time.perf_counter()
        call()
        if not args.rehearse:
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return median(times[1:])


def agrees(result: sg.DeviceTensor, expected: torch.Tensor) -> bool:
    got = result.to_host()
    if expected.is_sparse_csr:
        want = on_host(expected)
    else:
        got, want = got.data if sp.issparse(got) else got, expected.cpu().numpy()
    return bool(got.shape == want.shape and abs(got - want).max() <= 1e-3 * abs(want).max())


def race(job: Job) -> tuple[bool, float, str]:
    """Whether the result is right, the ratio that the target is about, and a line for the table."""
    # On a GPU these share PyTorch's memory.
    inputs = {
        name: sg.to_device(np.asarray(x) if args.rehearse and not sp.issparse(x) else x)
        for name, x in job.inputs.items()
    }
    plan = sg.compile(job.program, job.constants | inputs, constant=list(job.constants), device="cuda")
    is_right = agrees(plan(**inputs), job.by_torch())
    ours, by_torch = seconds(lambda: plan(**inputs)), seconds(job.by_torch)
    line, peer = f"{ours * 1e3:9.3f} ms  PyTorch {by_torch / ours:5.2f}x", by_torch
    if job.direct:
        peer, algorithm = min((seconds(call), name) for name, call in job.direct(inputs).items())
        peer += seconds(job.afterwards) if job.afterwards else 0
        line += f"  cuSPARSE {peer / ours:5.2f}x ({algorithm})"
    return is_right, peer / ours, line


def failed_benchmarks() -> list[str]:
    torch.manual_seed(1)
    library, scale = Cusparse(), 4000 if args.rehearse else 1
    failed: list[str] = []
    ratios: dict[tuple[str, float], list[float]] = {}
    for kind, rows, entries in [
        ("even", 2**20, 10**7),
        ("skewed", 2**21, 3 * 10**7),
        ("banded", 2**22, 10**8),
    ]:
        A = matrix(kind, rows // scale // 16 * 16, entries // scale)
        print(f"\n{kind}: {A.shape[0]:,} rows, {len(A.values()):,} entries", flush=True)
        fused = (make(A) for make in (attention, gcn, observed_loss, mttkrp))
        for job in (job for jobs in (single_kernels(A, library), fused) for job in jobs):
            if time.monotonic() > DEADLINE:
                return [*failed, f"the time ran out before {job.name} on the {kind} matrix"]
            try:
                is_right, ratio, line = race(job)
                ratios.setdefault((job.name, job.target), []).append(ratio)
            except (sg.Error, RuntimeError) as error:
                is_right, line = False, str(error)
            print(f"  {job.name:14}{line}", flush=True)
            if not is_right:
                failed.append(f"{job.name} on the {kind} matrix gave a wrong result or none")
    print()
    for (name, target), found in ratios.items():
        print(f"  {name:14}{geometric_mean(found):5.2f}x, for a target of {target}x")
        if geometric_mean(found) < target and not args.rehearse:
            failed.append(f"{name} misses its target")
    return failed


if not (args.rehearse or torch.cuda.is_available()):
    sys.exit("PyTorch finds no GPU")
print("a rehearsal, whose times mean nothing" if args.rehearse else torch.cuda.get_device_name(), flush=True)
faults = failed_checks() + failed_benchmarks()
print("", *(f"FAIL {fault}" for fault in faults), f"{len(faults)} faults", sep="\n")
sys.exit(bool(faults))

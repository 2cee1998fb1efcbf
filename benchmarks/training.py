"""Times forward plus backward of a graph attention layer beside PyTorch, and measures its peak memory.

A ratio compares us with the faster of PyTorch's two versions: above 1 we are quicker, or smaller.
Memory is measured in a fresh process, through Linux and glibc. It is also compared without the
output and the three gradients, which every contestant has to hold.
"""

import argparse
import ctypes
import gc
import multiprocessing
import os
import re
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median

import numpy as np
import scipy.sparse as sp
import torch

import sparsegg as sg
import sparsegg.torch

ATTENTION = """
    S[i,j] = Q[i,d] * K[j,d]
    m[i] = max[j](where(A[i,j] != 0, S[i,j], -inf))
    E[i,j] = where(A[i,j] != 0, exp(S[i,j] - m[i]), 0)
    z[i] = E[i,j]
    H[i,f] = where(A[i,j] != 0, E[i,j] / z[i], 0) * V[j,f]
"""
GENERATED = {"generated-3000": (3000, 4), "generated-20000": (20_000, 5), "generated-5000": (5000, 50)}

Layer = Callable[[torch.Tensor, torch.Tensor, torch.Tensor], torch.Tensor]
Step = Callable[[], list[torch.Tensor]]


def load(graph: str) -> torch.Tensor:
    """A graph's pattern as CSR, from a file or generated with uneven degrees."""
    if graph in GENERATED:
        (nodes, degree), rng = GENERATED[graph], np.random.default_rng(0)
        ends = rng.permutation(nodes)[(nodes * rng.random((2, nodes * degree // 2)) ** 2).astype(int)]
        matrix = sp.csr_array((np.ones(ends.shape[1]), tuple(ends)), (nodes, nodes))
        matrix += matrix.T
    else:
        matrix = sp.csr_array(sg.read(graph).to_scipy())
    starts, columns = (torch.from_numpy(array).long() for array in (matrix.indptr, matrix.indices))
    return torch.sparse_csr_tensor(
        starts, columns, torch.ones(matrix.nnz), matrix.shape, check_invariants=True
    )


def ours(A: torch.Tensor, args: argparse.Namespace) -> Layer:
    passed = {"A": A} if args.varying else {}
    options = sg.Options(threads=args.threads)
    function = sparsegg.torch.function(ATTENTION, options, constant={} if args.varying else {"A": A})

    def layer(Q: torch.Tensor, K: torch.Tensor, V: torch.Tensor) -> torch.Tensor:
        H: torch.Tensor = function(Q=Q, K=K, V=V, **passed)
        if args.explain and len(function.plans) == 2:
            print(*function.plans, sep="\n\n")
            args.explain = False
        return H

    return layer


def rows_of(A: torch.Tensor) -> torch.Tensor:
    return torch.repeat_interleave(A.crow_indices().diff())


def softmax(scores: torch.Tensor, rows: torch.Tensor, count: int) -> torch.Tensor:
    highest = scores.new_full((count,), -torch.inf).scatter_reduce_(0, rows, scores.detach(), "amax")
    weights = (scores - highest.index_select(0, rows)).exp()
    return weights / weights.new_zeros(count).index_add_(0, rows, weights).index_select(0, rows)


def torch_sparse(A: torch.Tensor, _: argparse.Namespace) -> Layer:
    rows = rows_of(A)

    def layer(Q: torch.Tensor, K: torch.Tensor, V: torch.Tensor) -> torch.Tensor:
        weights = softmax(torch.sparse.sampled_addmm(A, Q, K.T, beta=0).values(), rows, len(Q))
        # The gradient of PyTorch's own constructor goes through a dense matrix, which would be no contest.
        H: torch.Tensor = torch.sparse.mm(sparsegg.torch.with_values(A, weights), V, "sum")
        return H

    return layer


def torch_gather(A: torch.Tensor, _: argparse.Namespace) -> Layer:
    rows, columns = rows_of(A), A.col_indices()

    def layer(Q: torch.Tensor, K: torch.Tensor, V: torch.Tensor) -> torch.Tensor:
        weights = softmax((Q.index_select(0, rows) * K.index_select(0, columns)).sum(1), rows, len(Q))
        return torch.zeros_like(Q).index_add_(0, rows, weights[:, None] * V.index_select(0, columns))

    return layer


CONTESTANTS = {"sparsegg": ours, "torch sparse": torch_sparse, "torch gather": torch_gather}


def prepare(name: str, graph: str, args: argparse.Namespace) -> Callable[[], Step]:
    """Makes the data, and gives what makes the contestant's step."""
    warnings.filterwarnings("ignore", "Sparse ")
    torch.set_num_threads(args.threads)
    torch.manual_seed(0)
    A = load(graph)
    rows, columns = A.shape
    leaves = [(torch.randn(count, args.width) / 2).requires_grad_() for count in (rows, columns, columns)]
    seed = torch.randn(rows, args.width)

    def start() -> Step:
        layer = CONTESTANTS[name](A, args)

        def step() -> list[torch.Tensor]:
            H = layer(*leaves)
            return [H.detach(), *torch.autograd.grad(H, leaves, seed)]

        return step

    return start


def resident(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0])


def memory(name: str, graph: str, args: argparse.Namespace) -> int:
    """How far a layer and one of its steps raise the resident set."""
    args.explain = False
    trim = ctypes.CDLL(None).malloc_trim
    start = prepare(name, graph, args)
    start()()  # The libraries set themselves up in their first use.
    gc.collect()
    trim(0)
    idle, step = resident("VmRSS"), start()
    step()
    trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak, which so far includes planning.
    results = step()
    peak = resident("VmHWM")
    del results
    return peak - idle


def medians(steps: dict[str, Step]) -> dict[str, float]:
    """The contestants take turns, so that a busy machine slows them alike."""
    times: dict[str, list[float]] = {name: [] for name in steps}
    for _ in range(9):
        for name, step in steps.items():
            step()
            start, calls = time.perf_counter(), 0
            while (took := time.perf_counter() - start) < 0.05:
                step()
                calls += 1
            times[name].append(took / calls)
    return {name: median(samples) for name, samples in times.items()}


def race(graph: str, args: argparse.Namespace) -> None:
    steps = {name: prepare(name, graph, args)() for name in CONTESTANTS}
    began = time.perf_counter()
    results = steps["sparsegg"]()
    print(f"{Path(graph).name}: our first step, with planning, took {time.perf_counter() - began:.2f} s")
    for step in steps.values():
        for got, want in zip(results, step(), strict=True):
            torch.testing.assert_close(got, want, rtol=0, atol=1e-4 * want.abs().max().item())
    times = medians(steps)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as fresh:
        peaks = {name: fresh.submit(memory, name, graph, args).result() for name in steps}
    for name in steps:
        print(f"  {name:14}{times[name] * 1e3:9.2f} ms{peaks[name] / 1e6:9.1f} MB")
    peer = min(list(steps)[1:], key=times.__getitem__)
    speed, size = times[peer] / times["sparsegg"], peaks[peer] / peaks["sparsegg"]
    floor = sum(result.nbytes for result in results)
    print(f"  beside {peer}: {speed:.2f}x in time, {size:.2f}x in memory")
    theirs, own = ((peaks[name] - floor) / 1e6 for name in (peer, "sparsegg"))
    print(f"  beyond the {floor / 1e6:.1f} MB of results: {own:.1f} MB against {theirs:.1f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="*", default=list(GENERATED), help=".mtx files")
    parser.add_argument("--width", type=int, default=32, help="the columns of Q, K and V")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--varying", action="store_true", help="pass the graph in each call")
    parser.add_argument("--explain", action="store_true", help="print our plans")
    args = parser.parse_args()
    # The processes that measure memory give each freed array back at once, so that only live ones count.
    os.environ.update(MALLOC_MMAP_THRESHOLD_="16384", MIMALLOC_PURGE_DELAY="0", MIMALLOC_ALLOW_THP="0")
    for graph in args.graphs:
        race(graph, args)


if __name__ == "__main__":
    main()

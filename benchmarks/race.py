"""Times sparsegg beside SciPy, MKL, PyTorch and GraphBLAS, in turns, on the same operands.

A ratio is the fastest peer's median time over ours, so above 1 we are ahead. Every result is
compared with the peers'. The operands are the .mtx and .tns files under a folder, or generated ones.
"""

import argparse
import json
import os
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean, median

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folders", nargs="*", type=Path)
parser.add_argument("--only", help="workloads, separated by commas")
parser.add_argument("--threads", type=int, default=1)
parser.add_argument("--save", type=Path, help="write every ratio to this JSON file, for chart.py")
args = parser.parse_args()

# The libraries read these when they load. A short spin keeps idle OpenMP workers out of the next turn.
os.environ.update({f"{prefix}_NUM_THREADS": str(args.threads) for prefix in ("OMP", "MKL", "RAYON")}, KMP_BLOCKTIME="2")
warnings.simplefilter("ignore")

import graphblas as gb  # noqa: E402
import numpy as np  # noqa: E402
import scipy.sparse as sp  # noqa: E402

import sparsegg  # noqa: E402

gb.init("suitesparse", blocking=True)
from operands import generated  # noqa: E402
from workloads import CALLS, WORKLOADS, Job  # noqa: E402


def load(path: Path) -> sp.sparray:
    stored = sp.coo_array(sparsegg.read(path).to_scipy()).astype("f8")
    if stored.ndim != 2:
        return stored
    A = stored.tocsr()
    A.eliminate_zeros()
    A.sort_indices()
    return A


def ours(job: Job, reference: object) -> Callable[[], object]:
    if job.one_shot:
        return lambda: sparsegg.evaluate(job.program, **job.inputs)
    # Like GraphBLAS and MKL, we may hold a sparse operand in our own checked handle.
    inputs = {name: sparsegg.tensor(x) if sp.issparse(x) else x for name, x in job.inputs.items()}
    plan = sparsegg.compile(job.program, inputs, constant=job.constant, calls=CALLS, formats=job.formats, threads=args.threads)
    varying = {name: x for name, x in inputs.items() if name not in job.constant}
    named = reference if isinstance(reference, dict) else {plan.outputs[0]: reference}
    buffers = {name: np.empty_like(x) for name, x in named.items() if isinstance(x, np.ndarray)}
    return lambda: plan.into(buffers, **varying)


def agrees(got: object, want: object) -> bool:
    if isinstance(want, dict):
        return all(agrees(got[name], want[name]) for name in want)
    if isinstance(got, gb.Matrix):
        got = gb.io.to_scipy_sparse(got)
    tolerance = 2e-3 if want.dtype == "f4" else 1e-10
    return np.shape(got) == want.shape and abs(got - want).max() <= tolerance * abs(want).max()


def medians(contestants: dict[str, Callable[[], object]]) -> dict[str, float]:
    times: dict[str, list[float]] = {name: [] for name in contestants}
    began = time.perf_counter()
    for done in range(7):
        if done >= 3 and time.perf_counter() - began > 3:
            break
        for name, call in contestants.items():
            time.sleep(0.004 * (args.threads > 1))
            call()
            start, calls = time.perf_counter(), 0
            while (took := time.perf_counter() - start) < 0.008:
                call()
                calls += 1
            times[name].append(took / calls)
    return {name: median(samples) for name, samples in times.items()}


def heat(job: Job) -> tuple[str, float, float]:
    """The best peer, its time and ours."""
    reference = next(iter(job.peers.values()))
    contestants = {**job.peers, "sparsegg": ours(job, reference())}
    times = medians(contestants)
    # Checking on fresh values keeps a remembered result from passing.
    for name, x in job.inputs.items():
        if isinstance(x, np.ndarray) and name not in job.constant:
            x *= np.random.default_rng().uniform(0.5, 1.5, x.shape).astype(x.dtype)
    want = reference()
    want = {name: x.copy() for name, x in want.items()} if isinstance(want, dict) else want.copy()
    for name, call in contestants.items():
        if not agrees(call(), want):
            raise SystemExit(f"{name} gave a different result for {job.program}")
    best = min(job.peers, key=times.__getitem__)
    return best, times[best], times["sparsegg"]


def main() -> None:
    paths = sorted(path for folder in args.folders for path in folder.rglob("*") if {".mtx", ".tns"} & {*path.suffixes})
    operands = {path.name.split(".")[0]: load(path) for path in paths} if args.folders else generated()
    ratios: dict[str, dict[str, float]] = {}
    for name in args.only.split(",") if args.only else WORKLOADS:
        make, takes, target = WORKLOADS[name]
        for label, operand in operands.items():
            if takes(operand):
                peer, theirs, mine = heat(make(operand))
                ratios.setdefault(name, {})[label] = theirs / mine
                print(f"{name:17}{label:24}{peer:14}{theirs * 1e6:11.1f} us   ours {mine * 1e6:11.1f} us {theirs / mine:6.2f}x", flush=True)
        if name in ratios:
            each = ratios[name].values()
            print(f"{name:17}MEAN {geometric_mean(each):.2f}x, worst {min(each):.2f}x, target {target}x\n")
    overall = geometric_mean(geometric_mean(each.values()) for each in ratios.values())
    print(f"{overall:.2f}x the best peer on {args.threads} thread(s)")
    if args.save:
        args.save.write_text(json.dumps({"threads": args.threads, "ratios": ratios}))


main()

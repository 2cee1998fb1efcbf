"""Times expansions and regrouped sums on well-behaved data, and on data that needs each fallback plan."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp

import sparsegg as sg

SIZE, RANK = 200_000, 8
Inputs = dict[str, Any]


def measure_milliseconds(plan: sg.Plan, inputs: Inputs) -> float:
    """The fastest of five calls, after one that compiles any fallback."""
    times = []
    for _ in range(6):
        start = time.perf_counter()
        plan(**inputs)
        times.append(time.perf_counter() - start)
    return 1e3 * min(times[1:])


def generate_cases() -> Iterator[tuple[str, Inputs, dict[str, Inputs]]]:
    """Each program, its usual inputs, and the changes to them that fail a guard."""
    rng = np.random.default_rng(1)
    A = sp.random_array((SIZE, SIZE), density=5 / SIZE, format="csr", rng=rng)
    u, x, centres = rng.random(SIZE), rng.standard_normal(SIZE), rng.random((RANK, SIZE))
    infinite = np.where(np.arange(SIZE) == A.indices[0], np.inf, x)
    yield "y[i] = (A[i,j] - u[j]) * x[j]", {"A": A, "u": u, "x": x}, {"one infinity": {"x": infinite}}
    distances = "D[i,c] = sum[j]((A[i,j] - C[c,j])^2)"
    yield distances, {"A": A, "C": centres}, {"centres equal rows": {"C": A[:RANK].toarray()}}
    U, V = (sp.random_array((SIZE, RANK), density=0.00177, rng=rng) for _ in range(2))
    exact = {"A": (U @ V.T).tocsr(), "U": U.toarray(), "V": V.toarray()}
    loss = "s = sum[i,j]((A[i,j] - sum[r](U[i,r] * V[j,r]))^2)"
    yield loss, {"A": A, "U": rng.random((SIZE, RANK)), "V": rng.random((SIZE, RANK))}, {"converged": exact}
    norm = "m = max[i](abs(x[i])); s = m * sqrt(sum[i]((x[i] / m)^2))"
    yield norm, {"x": x.astype("f4")}, {"f32 near 1e25": {"x": (1e25 * x).astype("f4")}}


for program, usual, changes in generate_cases():
    plan = sg.compile(program, usual, threads=1)
    print(f"{program}\n  {'well-behaved':20}{measure_milliseconds(plan, usual):10.2f} ms")
    for name, changed in changes.items():
        print(f"  {name:20}{measure_milliseconds(plan, usual | changed):10.2f} ms")

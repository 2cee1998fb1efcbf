"""Times conversions and Matrix Market reading beside SciPy, on one thread each.

A ratio is SciPy's time over ours. The operands are the given .mtx files, or generated matrices.
"""

import os
import sys
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean

os.environ["RAYON_NUM_THREADS"] = "1"

import numpy as np  # noqa: E402
import scipy.io  # noqa: E402
import scipy.sparse as sp  # noqa: E402
from operands import generated  # noqa: E402

import sparsegg as sg  # noqa: E402

# SciPy's reader takes its thread count from here.
scipy.io._fast_matrix_market.PARALLELISM = 1


def ratio(theirs: Callable[[], sp.sparray], ours: Callable[[], sg.Tensor]) -> float:
    if (ours().to_scipy() != theirs()).nnz:
        raise SystemExit("the results differ")
    turns = [[timeit.timeit(call, number=1) for call in (theirs, ours)] for _ in range(15)]
    return min(turn[0] for turn in turns) / min(turn[1] for turn in turns)


def ratios(A: sp.csr_array, path: Path) -> list[float]:
    held, listed = sg.tensor(A), A.tocoo()
    order = np.random.default_rng(0).permutation(A.nnz)
    shuffled = sp.coo_array((listed.data[order], (listed.row[order], listed.col[order])), A.shape)
    scipy.io.mmwrite(path, A, symmetry="general")
    return [
        ratio(A.tocsc, lambda: sg.tensor(held, format="csc")),
        ratio(shuffled.tocsr, lambda: sg.tensor(shuffled, format="csr")),
        ratio(lambda: scipy.io.mmread(path, spmatrix=False), lambda: sg.read(path)),
    ]


def main() -> None:
    given = {Path(path).name.split(".")[0]: sp.csr_array(scipy.io.mmread(path, spmatrix=False)) for path in sys.argv[1:]}
    matrices = given or {name: A for name, A in generated().items() if A.ndim == 2}
    print(f"{'':24}{'CSR to CSC':>12}{'COO to CSR':>12}{'read .mtx':>12}")
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name, A in matrices.items():
            rows.append(ratios(A, Path(folder) / "matrix.mtx"))
            print(f"{name:24}" + "".join(f"{value:11.2f}x" for value in rows[-1]), flush=True)
    print(f"{'geometric mean':24}" + "".join(f"{geometric_mean(column):11.2f}x" for column in zip(*rows, strict=True)))


main()

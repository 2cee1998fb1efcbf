"""Seeded sparse operands, for benchmarks that are given no files."""

import numpy as np
import scipy.sparse as sp


def scattered(shape: tuple[int, ...], entries: int, skew: float = 1) -> sp.coo_array:
    """Random entries. A skew above 1 gives some coordinates far more than others."""
    rng = np.random.default_rng(entries)
    coordinates = [rng.permutation(n)[(n * rng.random(entries) ** skew).astype(int)].astype("i4") for n in shape]
    tensor = sp.coo_array((rng.random(entries) + 0.5, tuple(coordinates)), shape)
    tensor.sum_duplicates()
    return tensor


def laplacian(side: int) -> sp.csr_array:
    """The 7-point stencil on a cube."""
    line = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    return sp.csr_array(sp.kronsum(sp.kronsum(line, line), line))


def generated() -> dict[str, sp.sparray]:
    return {
        "uniform": scattered((50_000, 50_000), 500_000).tocsr(),
        "power-law": scattered((30_000, 30_000), 300_000, skew=2.5).tocsr(),
        "stencil": laplacian(40),
        "blocks": sp.csr_array(sp.kron(laplacian(18), np.arange(1.0, 10.0).reshape(3, 3))),
        "tensor": scattered((20_000, 200, 20_000), 300_000, skew=2),
    }

"""Resource limits."""

import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from apart import run_apart

import sparsegg as sg


def multiply_under_limit(free_megabytes, threads):
    import resource

    A = sp.random_array((20_000, 20_000), density=2e-4, format="csr", rng=0)
    expected, options = (A @ A).sum(), sg.Options(threads=threads)
    used_bytes = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used_bytes + (free_megabytes << 20), resource.RLIM_INFINITY))
    results = []
    with pytest.raises((sg.Error, MemoryError), match=r"allocate|may use only"):
        results.append(sg.evaluate("C[i,k] = A[i,j] * A[j,k]", options, A=A))
        while True:
            results.append(sg.evaluate("x[i:8000000] = 1.0", options))
    assert all(np.isclose(product.sum(), expected) for product in results[:1])
    results.clear()
    assert sg.evaluate("s = x[i]", options, x=np.ones(3)) == 3


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(("free_megabytes", "threads"), [(60, 1024), (400, 64)])
def test_many_threads_under_a_memory_limit_raise(free_megabytes, threads):
    run_apart(multiply_under_limit, free_megabytes, threads)

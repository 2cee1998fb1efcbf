"""Long-lived use: many plans, many threads, and forks."""

import gc
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from apart import run_apart
from numpy.testing import assert_allclose

import sparsegg as sg

SPMV = "y[i] = A[i,j] * x[j]"
SPARE_BYTES = 8 << 20

needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def use_a_new_plan(number):
    """Each number has its own names and literal, and they cycle through extents, formats and structures."""
    a, x, y, n = f"A{number}", f"x{number}", f"y{number}", 2 + number % 23
    value = [f"{a}[i,j] * {x}[j]", f"max[j]({a}[i,j] * {x}[j])", f"abs({a}[i,i])"][number % 3]
    inputs = {a: sg.tensor(np.eye(n), ["csr", "coo", "dense", "bsr(2,2)"][number % 4]), x: np.ones(n)}
    text = f"{y}[i] = {value} + {number} * {x}[i]"
    result = sg.evaluate(text, **inputs) if number % 2 else sg.compile(text, inputs)(**inputs)
    assert result.tolist() == [number + 1] * n


def usage():
    """The blocks that Python holds, and the process's resident bytes."""
    gc.collect()
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return np.array([sys.getallocatedblocks(), pages * os.sysconf("SC_PAGESIZE")])


def churn(count):
    # Every other plan is kept, so these fill the cache.
    first = 300
    for number in range(first):
        use_a_new_plan(number)
    before = usage()
    for number in range(first, first + count):
        use_a_new_plan(number)
    blocks, resident = usage() - before
    print(f"{count} plans added {blocks} Python blocks and {resident} resident bytes")
    assert blocks < 100 and resident < SPARE_BYTES


@needs_proc
def test_memory_stays_flat_over_many_plans():
    run_apart(churn, int(os.environ.get("SPARSEGG_PLANS", 300)), timeout=None)


def test_threads_share_a_plan_on_differing_inputs(rng):
    """There are more shapes than a plan keeps variants for."""
    pairs = [(rng.random((20 * n, 300)).round(), rng.random(300)) for n in range(1, 12)] * 3
    plan = sg.compile(SPMV, {"A": sg.tensor(pairs[0][0], "csr"), "x": pairs[0][1]})

    def check(pair):
        A, x = sg.tensor(pair[0], "csr"), pair[1]
        for y in plan(A=A, x=x), sg.evaluate(SPMV, A=A, x=x):
            assert_allclose(y, pair[0] @ x)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, pairs))


def use_everything(folder, size):
    A = np.ones((2 * size, size))[::2]
    B, path = sg.tensor(A, "csr"), Path(folder, f"{os.getpid()}-{threading.get_ident()}.mtx")
    sg.write(path, B)
    assert sg.evaluate("s = sum[i,j](abs(A[i,j] * B[j,i]))", A=A, B=sg.read(path)) == A.size


def in_child(work):
    if (child := os.fork()) == 0:
        signal.alarm(120)
        status = 1
        try:
            work()
            status = 0
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0


def fork_twice(folder):
    def generation(left):
        use_everything(folder, 260)
        if left:
            in_child(lambda: generation(left - 1))

    generation(2)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_worker_has_threads_of_its_own(tmp_path):
    run_apart(fork_twice, str(tmp_path))


def fork_beside_busy_threads(folder, forks):
    done, x = threading.Event(), np.ones(3)

    def work():
        use_everything(folder, 3)
        assert sg.evaluate("s = x[i]", x=x) == 3

    def keep_busy():
        while not done.is_set():
            work()

    with ThreadPoolExecutor(2) as pool:
        busy = [pool.submit(keep_busy) for _ in range(2)]
        try:
            for _ in range(forks):
                in_child(work)
        finally:
            done.set()
        for thread in busy:
            thread.result()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_may_come_while_other_threads_are_in_calls(tmp_path):
    """The first forks meet the other threads' first calls."""
    run_apart(fork_beside_busy_threads, str(tmp_path), 20)

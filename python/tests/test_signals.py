"""Ctrl-C, with real signals."""

import operator
import os
import signal
import sys
import threading
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from apart import run_apart

import sparsegg as sg

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")

ENDLESS = "s = sum[i,j](sin(x[i] * x[j]))"


def is_stopped(call):
    """Whether a native call fails, and does not finish first, when SIGINT comes after it has released the GIL."""
    sys.setswitchinterval(1000)
    called, results = threading.Lock(), []
    called.acquire()
    sender = threading.Thread(target=lambda: called.acquire() and os.kill(os.getpid(), signal.SIGINT))
    sender.start()
    with pytest.raises(KeyboardInterrupt):
        # No bytecode runs between these calls, so only sparsegg can run the handler or let the sender in.
        results.extend(map(operator.call, [called.release, call]))
        sender.join()
    sender.join()
    return len(results) == 1


def listed(entries, extent):
    coordinates = np.random.default_rng(0).integers(extent, size=(2, entries))
    return (extent, extent), "coo", [np.array([0, entries]), *coordinates], np.ones(entries)


def sorting(size, _):
    return partial(sg.Tensor, *listed(size, 2**40))


def converting(size, _):
    return partial(sg.tensor, sg.Tensor(*listed(size, size // 8)), "[1: dense, 0: diagonal]")


def copying(size, _):
    return partial(sg.tensor, np.broadcast_to(np.int8(1), (size // 64, 4096)))


def writing(size, folder):
    (folder / "a.mtx.gz").write_text("the old file")
    return partial(sg.write, str(folder / "a.mtx.gz"), sg.Tensor(*listed(size, size)))


def reading(size, folder):
    (folder / "a.tns").write_text("2 1 0.125\n1 2 0.25\n" * size)
    return partial(sg.read, str(folder / "a.tns"))


def planning(size, _):
    text = "; ".join(f"y{at}[i] = A[i,j] * A[j,k] * A[k,l] + {at}" for at in range(size >> 12))
    return partial(sg.Plan, text, {"A": sg.tensor(np.eye(3), "csr")}, sg.Options())


def preparing_constants(_size, _):
    return partial(sg.Plan, f"{ENDLESS}; t = s * a", {"x": np.arange(1e6), "a": 1}, sg.Options(constant="x"))


def running(_size, _):
    return partial(sg.evaluate, ENDLESS, x=np.arange(1e6))


def planning_a_recurrence(size, _):
    step = "c{0} = sum[i,j](u{0}[i] * A[i,j] * v{0}[j]); v{1}[i] = v{0}[i] - c{0} * u{0}[i]\n"
    step += "u{1}[i] = v{1}[i] + sum[j](v{1}[j]^2) / c{0} * u{0}[i]\n"
    text = "".join(step.format(k, k + 1) for k in range(size >> 12))
    return partial(sg.Plan, text, {"A": sg.tensor(np.eye(3), "csr"), "u0": np.ones(3), "v0": np.ones(3)}, sg.Options())


def running_one_row(_size, _):
    program, A = "y[i] = sum[j,k,l](A[i,j] * A[i,k] * A[i,l] * cos(j * k + l))", sg.tensor(np.ones((1, 10**5)), "csr")
    return partial(sg.Plan(program, {"A": A}, sg.Options()), A=A)


def stop(job, folder):
    """A call is asked about signals only once it has taken a while, so the job grows until it does."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    assert any(is_stopped(globals()[job](2**power, Path(folder))) for power in range(17, 25))
    assert sg.evaluate(ENDLESS, x=np.zeros(3)) == 0


@pytest.mark.parametrize(
    "job",
    [
        "sorting",
        "converting",
        "copying",
        "reading",
        "planning",
        "planning_a_recurrence",
        "preparing_constants",
        "running",
        "running_one_row",
    ],
)
def test_ctrl_c_stops(job, tmp_path):
    run_apart(stop, job, str(tmp_path))


def test_ctrl_c_stops_a_write_and_leaves_the_old_file(tmp_path):
    run_apart(stop, "writing", str(tmp_path))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["the old file"]


def call_again_from_a_handler():
    x = np.arange(1e6)
    plan, seen = sg.compile(ENDLESS, {"x": x}), []

    def handler(*_):
        seen.extend([plan(x=x[:1]), sg.evaluate(ENDLESS, x=x[:1]), sg.tensor(np.eye(400), "csc").nnz])
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, handler)
    assert is_stopped(partial(plan, x=x)) and is_stopped(partial(sg.evaluate, ENDLESS, x=x))
    assert seen == [0, 0, 400] * 2


def test_a_handler_may_call_the_plan_that_it_interrupts():
    run_apart(call_again_from_a_handler)

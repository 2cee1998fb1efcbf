import numpy as np
import pytest


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def sp():
    return pytest.importorskip("scipy.sparse")


@pytest.fixture
def A(sp, rng):
    """A 12 by 8 CSR array."""
    return sp.csr_array(rng.random((12, 8)) * (rng.random((12, 8)) < 0.4))

import re
from pathlib import Path

import numpy as np


def run_page(page):
    """The names that a page's Python blocks define."""
    names, text = {}, (Path(__file__).parents[2] / page).read_text()
    exec("".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), names)
    return names


def test_the_readme_computes_attention(sp):
    A, Q, K, V, H = map(run_page("README.md").get, "AQKVH")
    weights = np.exp(Q @ K.T) * (A.toarray() != 0)
    totals = weights.sum(1, keepdims=True)
    assert np.allclose(H, weights / np.where(totals == 0, 1, totals) @ V)

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def last_number(example, capsys):
    runpy.run_path(str(ROOT / "examples" / example))
    return float(capsys.readouterr().out.split()[-1])


def test_cp_als_fits_its_tensor(capsys):
    assert last_number("cp_als.py", capsys) < 0.01


def test_graph_attention_learns_the_communities(capsys):
    pytest.importorskip("torch")
    assert last_number("graph_attention.py", capsys) > 0.75


@pytest.mark.filterwarnings("ignore:Sparse .*:UserWarning")
@pytest.mark.parametrize("needs", ["scipy", "torch", "dask"])
def test_the_manual_runs(needs, tmp_path, monkeypatch):
    pytest.importorskip(needs)
    monkeypatch.chdir(tmp_path)
    names = {}
    for code in re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL):
        if all(extra == needs or extra not in code for extra in ("torch", "dask")):
            exec(code, names)
    assert {"scipy": "sp", "torch": "torch", "dask": "da"}[needs] in names

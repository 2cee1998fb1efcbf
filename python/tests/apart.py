"""Tests that need a process of their own, because they send signals, fork or measure memory."""

import os
import subprocess
import sys
from pathlib import Path


def run_apart(function, *arguments, timeout=600):
    """Calls a test module's function in a new interpreter. The timeout only ends a hang."""
    call = f"import {function.__module__} as module; module.{function.__name__}(*{arguments!r})"
    script = f"import sys; sys.path.insert(0, {str(Path(__file__).parent)!r}); {call}"
    environment = os.environ | {"RAYON_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "1"}
    subprocess.run([sys.executable, "-c", script], check=True, timeout=timeout, env=environment)

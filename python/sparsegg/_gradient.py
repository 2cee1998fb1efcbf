from typing import NamedTuple

from ._native import Program


class Gradient(NamedTuple):
    """A differentiated program, and the names that it adds."""

    program: Program
    """The forward and backward statements. Its outputs are the original ones, then the gradients."""
    gradients: dict[str, str]
    """For each input differentiated by, the output that holds its gradient."""
    seeds: dict[str, str]
    """For each output that needs a seed, the new input that gives it."""
    patterns: dict[str, str]
    """For each sparse input that needs a pattern, the new input that is nonzero on it."""

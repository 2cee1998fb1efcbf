"""The subscripts of NumPy's `einsum`, as a label for each axis."""

import operator
import string
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from ._native import Error

_LETTERS = string.ascii_uppercase + string.ascii_lowercase


def convert_sublists(arguments: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    """The subscripts and operands of a call with sublists."""

    def letter(label: Any) -> str:
        if label is Ellipsis:
            return "..."
        if not isinstance(label, int | np.integer) or not 0 <= label < len(_LETTERS):
            raise Error(f"a sublist holds `...` and integers from 0 to {len(_LETTERS) - 1}, not {label!r}")
        return _LETTERS[operator.index(label)]

    paired = len(arguments) // 2 * 2
    terms = ",".join("".join(map(letter, sublist)) for sublist in arguments[1:paired:2])
    output = "".join("->" + "".join(map(letter, sublist)) for sublist in arguments[paired:])
    return terms + output, arguments[:paired:2]


def _labels(term: str, hidden: int) -> list[str]:
    """One label for each axis. Those of the `hidden` axes under an ellipsis count from the right."""
    before, ellipsis, after = term.partition("...")
    if stray := next((letter for letter in before + after if letter not in _LETTERS), None):
        raise Error(f"`{term}` may hold only letters and one `...`, not `{stray}`")
    return [*before, *(f"axis{at}" for at in reversed(range(hidden)) if ellipsis), *after]


def _result_labels(output: str | None, labels: Sequence[Sequence[str]]) -> list[str]:
    counts = Counter(label for own in labels for label in own)
    hidden = sum(len(label) > 1 for label in counts)
    if output is None:
        output = "..." + "".join(letter for letter in _LETTERS if counts[letter] == 1)
    if hidden and "..." not in output:
        raise Error("the output needs a `...` for the axes that `...` covers in the operands")
    result = _labels(output, hidden)
    for label in result:
        if label not in counts:
            raise Error(f"the output has the subscript `{label}`, but no operand does")
        if result.count(label) > 1:
            raise Error(f"the output has the subscript `{label}` twice")
    return result


def parse_subscripts(subscripts: str, shapes: Sequence[tuple[int, ...]]) -> tuple[list[list[str]], list[str]]:
    """The labels of each operand's axes, and of the result's."""
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    terms = inputs.split(",")
    if len(terms) != len(shapes):
        raise Error(f"`{subscripts}` is for {len(terms)} operands, but there are {len(shapes)}")
    labels = [_labels(term, len(shape) - len(term) + 3) for term, shape in zip(terms, shapes, strict=True)]
    for at, (own, shape) in enumerate(zip(labels, shapes, strict=True)):
        if len(own) != len(shape):
            raise Error(f"`{terms[at]}` does not fit operand {at}, whose shape is {shape}")
    return labels, _result_labels(output if arrow else None, labels)

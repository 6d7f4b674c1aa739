"""What the fuzz tests share. With FUZZ=N they try N times as much, and other input in each run."""

import copy
import os

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from tests.support.depth import THOROUGH

_FACTOR = int(os.environ.get("FUZZ", "0"))


def fuzz(examples):
    return settings(
        max_examples=examples * (_FACTOR or (2 if THOROUGH else 1)),
        derandomize=not _FACTOR,
        database=None,
        suppress_health_check=list(HealthCheck),
    )


def soup(*tokens, most=12):
    """Text that is nearly right gets further into a parser than any text."""
    return st.lists(st.sampled_from(tokens) | st.text(max_size=2), max_size=most).map("".join)


_AWKWARD = [
    None,
    True,
    "",
    "-1",
    "1e99",
    "x" * 300,
    -1,
    0,
    2**31,
    2**63,
    1.5,
    1e300,
    [],
    {},
    [None],
]
values = st.recursive(
    st.sampled_from(_AWKWARD) | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2)
    ),
    max_leaves=3,
)


def places(document):
    """The path to each value inside a document."""
    if isinstance(document, dict | list):
        for key in document if isinstance(document, dict) else range(len(document)):
            yield (key,)
            yield from ((key, *rest) for rest in places(document[key]))


def replaced(document, path, value):
    container = document = copy.deepcopy(document)
    for key in path[:-1]:
        container = container[key]
    container[path[-1]] = value
    return document


@st.composite
def damaged(draw, document):
    """A good document with up to three values replaced."""
    for _ in range(draw(st.integers(1, 3))):
        document = replaced(document, draw(st.sampled_from(list(places(document)))), draw(values))
    return document

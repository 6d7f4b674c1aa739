from pathlib import Path

import orjson
import pytest
from openapi_spec_validator import validate

from visibility.api.specs import specs

PUBLISHED = Path(__file__).parents[2] / "openapi"


def test_the_published_specs_are_current():
    """If not: python -m visibility.api.specs openapi"""
    assert {path.name: path.read_bytes() for path in PUBLISHED.glob("*.json")} == specs()


@pytest.mark.parametrize("name", specs())
def test_a_spec_is_valid(name):
    document = orjson.loads(specs()[name])
    validate(document)
    assert any(path.endswith("/pendingworkloads") for path in document["paths"])

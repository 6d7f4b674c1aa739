"""The OpenAPI documents that are published in openapi/: `python -m visibility.api.specs DIR`."""

import sys
from importlib.metadata import version
from pathlib import Path

import orjson

from apiservice import openapi_v2, openapi_v3
from visibility.api.groups import TITLE, groups
from visibility.api.source import Source
from visibility.cache.cache import Cache
from visibility.model.names import APP


def specs() -> dict[str, bytes]:
    """File contents by name."""
    apis = groups(Source(Cache(), is_fresh=lambda: False))
    documents = {"v2.json": openapi_v2(apis, title=TITLE, version=version(APP))}
    for api in apis:
        name = f"v3-{api.group}-{api.version}.json"
        documents[name] = openapi_v3(api, title=TITLE, version=version(APP))
    options = orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE
    return {name: orjson.dumps(document, option=options) for name, document in documents.items()}


if __name__ == "__main__":
    for file_name, content in specs().items():
        Path(sys.argv[1], file_name).write_bytes(content)

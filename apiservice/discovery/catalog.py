"""Serving discovery and OpenAPI, which are encoded once and never change."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple, Self

import orjson
from aiohttp import web

from apiservice.api import GroupVersion
from apiservice.discovery.documents import aggregated_discovery, legacy_discovery
from apiservice.discovery.openapi import openapi_v2, openapi_v3
from apiservice.http.negotiation import JSON, YAML, View, negotiate
from apiservice.http.responses import UNCACHED, respond
from apiservice.http.yaml_codec import to_yaml
from apiservice.request import Document
from apiservice.status import method_not_allowed

_IMMUTABLE = {"Cache-Control": "public, max-age=31536000, immutable"}


class _Page(NamedTuple):
    body: bytes
    hash: str = ""

    @classmethod
    def hashed(cls, document: Document) -> Self:
        body = orjson.dumps(document)
        return cls(body, hashlib.sha256(body).hexdigest().upper())


class Catalog:
    def __init__(
        self, apis: Sequence[GroupVersion], title: str, version: str, write_timeout: float
    ) -> None:
        self._write_timeout = write_timeout
        # Legacy discovery gets no hash, so no ETag: the aggregator takes a 304 there for failure.
        self._pages = {
            path: {View.OBJECT: _Page(orjson.dumps(document))}
            for path, document in legacy_discovery(apis).items()
        }
        for view in (View.DISCOVERY_V2, View.DISCOVERY_V2BETA1):
            self._pages["/apis"][view] = _Page.hashed(aggregated_discovery(apis, view.value[1]))
        self._add("/openapi/v2", openapi_v2(apis, title=title, version=version))
        index = {}
        for api in apis:
            path = f"/openapi/v3/apis/{api.api_version}"
            page = self._add(path, openapi_v3(api, title=title, version=version))
            index[f"apis/{api.api_version}"] = {"serverRelativeURL": f"{path}?hash={page.hash}"}
        self._add("/openapi/v3", {"paths": index})

    def __contains__(self, path: str) -> bool:
        return path.removesuffix("/") in self._pages

    async def serve(self, http: web.BaseRequest) -> web.StreamResponse:
        if http.method not in ("GET", "HEAD"):
            raise method_not_allowed(http.method)
        pages = self._pages[http.path.removesuffix("/")]
        media_types = (JSON,) if http.path.startswith("/openapi") else (JSON, YAML)
        wanted = negotiate(http.headers.get("Accept", ""), tuple(pages), media_types)
        body, digest = pages[wanted.view]
        headers = {"Vary": "Accept", **UNCACHED}
        if wanted.media_type == YAML:
            body = await to_yaml(body, "items")
        elif digest:
            headers["ETag"] = f'"{digest}"'
            if http.query.get("hash") == digest:
                headers |= _IMMUTABLE
            if any(tag.value in (digest, "*") for tag in http.if_none_match or ()):
                return web.Response(status=304, headers=headers)
        return await respond(http, body, wanted.content_type, self._write_timeout, headers=headers)

    def _add(self, path: str, document: Document) -> _Page:
        page = _Page.hashed(document)
        self._pages[path] = {View.OBJECT: page}
        return page

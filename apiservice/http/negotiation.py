"""Choosing a representation from Accept and Accept-Encoding."""

import functools
from enum import Enum
from typing import NamedTuple

from apiservice.status import StatusError

JSON = "application/json"
YAML = "application/yaml"


class View(Enum):
    """What is sent in place of the object: the `g`, `v` and `as` parameters of a media type."""

    OBJECT = ("", "", "")
    TABLE = ("meta.k8s.io", "v1", "Table")
    METADATA = ("meta.k8s.io", "v1", "PartialObjectMetadata")
    METADATA_LIST = ("meta.k8s.io", "v1", "PartialObjectMetadataList")
    DISCOVERY_V2 = ("apidiscovery.k8s.io", "v2", "APIGroupDiscoveryList")
    DISCOVERY_V2BETA1 = ("apidiscovery.k8s.io", "v2beta1", "APIGroupDiscoveryList")


class Format(NamedTuple):
    view: View
    media_type: str

    @property
    def content_type(self) -> str:
        if self.view is View.OBJECT:
            return self.media_type
        group, version, kind = self.view.value
        return f"{self.media_type};g={group};v={version};as={kind}"


@functools.lru_cache(maxsize=256)
def negotiate(
    accept: str, views: tuple[View, ...], media_types: tuple[str, ...] = (JSON, YAML)
) -> Format:
    """The client's favourite among those on offer, or 406."""
    for wanted, parameters in _preferences(accept.strip() or "*/*"):
        target = (parameters.get("g", ""), parameters.get("v", ""), parameters.get("as", ""))
        for view in views:
            for media_type in media_types:
                if view.value == target and wanted in (media_type, "application/*", "*/*", "*"):
                    return Format(view, media_type)
    offers = [Format(view, media).content_type for view in views for media in media_types]
    raise StatusError(406, f"Accept allows none of: {', '.join(offers)}")


@functools.lru_cache(maxsize=32)
def accepts_gzip(accept_encoding: str) -> bool:
    return any(coding == "gzip" for coding, _ in _preferences(accept_encoding))


def _preferences(header: str) -> list[tuple[str, dict[str, str]]]:
    """Clauses by falling q, wildcards last among equals; without those refused or malformed."""
    clauses = []
    for clause in header.split(","):
        name, *pairs = clause.split(";")
        parameters = {
            key.strip().lower(): value.strip().strip('"')
            for key, _, value in (pair.partition("=") for pair in pairs)
        }
        try:
            quality = float(parameters.get("q", "1"))
        except ValueError:
            continue
        if quality > 0:
            clauses.append(((-quality, name.count("*")), name.strip().lower(), parameters))
    clauses.sort(key=lambda clause: clause[0])
    return [(name, parameters) for _, name, parameters in clauses]

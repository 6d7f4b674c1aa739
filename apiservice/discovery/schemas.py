"""Models as OpenAPI schemas, in the subset that Swagger 2, OpenAPI 3.0 and kubectl all read."""

import copy
from collections.abc import Iterator, Mapping

import msgspec

from apiservice.api import GroupVersion, Model
from apiservice.errors import ConfigurationError
from apiservice.meta import ListMeta, ObjectMeta
from apiservice.request import Document

GROUP_VERSION_KIND = "x-kubernetes-group-version-kind"

_ANYTHING = {"x-kubernetes-preserve-unknown-fields": True}
_PORTABLE = frozenset(
    {"description", "type", "format", "enum", "pattern", "required", "minimum", "maximum"}
    | {"minLength", "maxLength", "minItems", "maxItems", "multipleOf"}
)
_JSON_TYPES = {str: "string", int: "integer", bool: "boolean", float: "number"}
_TYPE_META = {
    "apiVersion": {"type": "string", "description": "The group and version of this object."},
    "kind": {"type": "string", "description": "The kind of this object."},
}


class Schemas:
    """The definitions of one group version, named like `com.example.v1.Widget`.

    Even metadata is defined under that prefix, so nothing clashes in the cluster's merged document.
    """

    def __init__(self, api: GroupVersion, *, swagger: bool) -> None:
        self.definitions: dict[str, Document] = {}
        self._api = api
        self._swagger = swagger
        self._prefix = ".".join([*reversed(api.group.split(".")), api.version, ""])

    def kind(self, kind: str, model: Model, metadata: type = ObjectMeta) -> Document:
        """Defines a kind, with the standard fields its model leaves out. Returns a reference."""
        own, nested = self._expand(model)
        self._define(nested)
        properties = {**_TYPE_META, **own.get("properties", {})}
        if "metadata" not in properties:
            schema, nested = self._expand(metadata)
            self._define({metadata.__name__: schema, **nested})
            properties["metadata"] = {"$ref": metadata.__name__, "description": metadata.__doc__}
        marked = {GROUP_VERSION_KIND: [self._api.kind(kind)]}
        self._define({kind: {**own, "type": "object", "properties": properties, **marked}})
        return self._reference(kind)

    def list_of(self, kind: str, fields: Model | None = None) -> Document:
        more, nested = self._expand(fields or {})
        self._define(nested)
        items = {"type": "array", "items": {"$ref": kind}, "description": "One page of objects."}
        model = {
            "description": f"A list of {kind} objects.",
            "properties": {"items": items, **more.get("properties", {})},
            "required": ["items", *more.get("required", ())],
        }
        return self.kind(f"{kind}List", model, ListMeta)

    def check_references(self) -> None:
        for target in _references(self.definitions):
            if target.rpartition("/")[2] not in self.definitions:
                raise ConfigurationError(f"a model refers to {target}, which is not defined")

    def _expand(self, model: Model) -> tuple[Document, dict[str, Document]]:
        """A model's own schema, and those of the Structs it refers to."""
        if isinstance(model, Mapping):
            return copy.deepcopy(dict(model)), {}
        [reference], nested = msgspec.json.schema_components([model], ref_template="{name}")
        own = nested[reference["$ref"]]
        if reference["$ref"] not in _references(nested):
            del nested[reference["$ref"]]
        return own, nested

    def _define(self, schemas: Mapping[str, Document]) -> None:
        for name, source in schemas.items():
            schema = self._portable(source)
            known = self.definitions.setdefault(self._prefix + name, schema)
            if known == schema:
                continue
            # One Struct may be both a kind and a field of another model. The kind wins.
            kind, other = (known, schema) if GROUP_VERSION_KIND in known else (schema, known)
            if GROUP_VERSION_KIND in other or not _extends(kind, other):
                raise ConfigurationError(f"{self._api.api_version} has two models named {name}")
            self.definitions[self._prefix + name] = kind

    def _reference(self, name: str) -> Document:
        home = "#/definitions/" if self._swagger else "#/components/schemas/"
        return {"$ref": home + self._prefix + name}

    def _portable(self, source: Document) -> Document:
        if choices := source.get("anyOf") or source.get("oneOf"):
            # Kubernetes omits a field instead of sending null, and Swagger has no unions.
            choices = [choice for choice in choices if choice.get("type") != "null"]
            rest = {key: value for key, value in source.items() if key not in ("anyOf", "oneOf")}
            return self._portable({**choices[0], **rest} if len(choices) == 1 else rest)
        schema = {
            key: value
            for key, value in source.items()
            if (key in _PORTABLE or key.startswith("x-")) and value != []
        }
        if "$ref" in source:
            reference = self._reference(source["$ref"])
            # OpenAPI 3.0 ignores the siblings of a $ref.
            return schema | (reference if self._swagger or not schema else {"allOf": [reference]})
        if "enum" in schema:
            schema["enum"] = [value for value in schema["enum"] if value is not None]
            schema.setdefault("type", _JSON_TYPES[type(schema["enum"][0])])
        match schema.get("type"):
            case "object" if "properties" in source:
                fields = source["properties"].items()
                schema["properties"] = {name: self._portable(field) for name, field in fields}
            case "object" if isinstance(values := source.get("additionalProperties"), dict):
                schema["additionalProperties"] = self._portable(values)
            case "array":
                schema["items"] = self._portable(source.get("items") or {})
            case "integer":
                schema.setdefault("format", "int64")
            case "object" | None:
                schema |= _ANYTHING
        return schema


def _extends(kind: Document, other: Document) -> bool:
    return GROUP_VERSION_KIND in kind and all(
        kind["properties"].get(name) == field for name, field in other.get("properties", {}).items()
    )


def _references(node: object) -> Iterator[str]:
    if isinstance(node, dict):
        if isinstance(target := node.get("$ref"), str):
            yield target
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from _references(child)

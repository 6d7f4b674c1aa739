"""OpenAPI documents, as plain dicts."""

from collections.abc import Iterator, Sequence

from apiservice.api import GroupVersion
from apiservice.discovery.operations import Operation, operations
from apiservice.discovery.schemas import GROUP_VERSION_KIND, Schemas
from apiservice.http.negotiation import JSON, YAML
from apiservice.request import Document

_PATH_PARAMETERS = {"namespace": "The namespace to look in.", "name": "The name of the object."}
_FAILURE = {"description": "A Status object that says what went wrong."}


def openapi_v2(apis: Sequence[GroupVersion], *, title: str, version: str) -> Document:
    """One Swagger 2 document for the whole server."""
    paths: Document = {}
    definitions: Document = {}
    for api in apis:
        schemas = Schemas(api, swagger=True)
        paths |= _paths(api, schemas, swagger=True)
        definitions |= schemas.definitions
    return {
        "swagger": "2.0",
        "info": {"title": title, "version": version},
        "paths": paths,
        "definitions": dict(sorted(definitions.items())),
    }


def openapi_v3(api: GroupVersion, *, title: str, version: str) -> Document:
    """The OpenAPI 3.0 document of one group version."""
    schemas = Schemas(api, swagger=False)
    paths = _paths(api, schemas, swagger=False)
    return {
        "openapi": "3.0.0",
        "info": {"title": title, "version": version},
        "paths": paths,
        "components": {"schemas": dict(sorted(schemas.definitions.items()))},
    }


def _paths(api: GroupVersion, schemas: Schemas, *, swagger: bool) -> Document:
    paths: Document = {}
    for operation in (each for r in api.resources for each in operations(api, r, schemas)):
        method = "post" if operation.action == "post" else "get"
        paths.setdefault(operation.path, {})[method] = {
            "operationId": operation.id,
            "description": operation.description,
            "tags": [api.api_version],
            **(_exchange_v2(operation) if swagger else _exchange_v3(operation)),
            "x-kubernetes-action": operation.action,
            GROUP_VERSION_KIND: api.kind(operation.kind),
        }
    schemas.check_references()
    return dict(sorted(paths.items()))


def _exchange_v2(operation: Operation) -> Document:
    parameters = [parameter | schema for parameter, schema in _parameters(operation)]
    exchange: Document = {
        "produces": [JSON, YAML],
        "parameters": parameters,
        "responses": _responses(operation, {"schema": operation.schema}),
    }
    if operation.action == "post":
        exchange["consumes"] = [JSON, YAML]
        body = {"name": "body", "in": "body", "required": True, "schema": operation.schema}
        parameters.append(body)
    return exchange


def _exchange_v3(operation: Operation) -> Document:
    content = {"content": {media_type: {"schema": operation.schema} for media_type in (JSON, YAML)}}
    exchange: Document = {
        "parameters": [{**each, "schema": schema} for each, schema in _parameters(operation)],
        "responses": _responses(operation, content),
    }
    if operation.action == "post":
        exchange["requestBody"] = {"required": True, **content}
    return exchange


def _responses(operation: Operation, content: Document) -> Document:
    code, description = ("201", "Created") if operation.action == "post" else ("200", "OK")
    return {code: {"description": description, **content}, "default": dict(_FAILURE)}


def _parameters(operation: Operation) -> Iterator[tuple[Document, Document]]:
    """Each parameter with its schema, which the two versions attach differently."""
    for name, description in _PATH_PARAMETERS.items():
        if f"{{{name}}}" in operation.path:
            parameter = {"name": name, "in": "path", "required": True, "description": description}
            yield parameter, {"type": "string"}
    for query in operation.parameters:
        schema = {"type": query.type} | ({"format": "int64"} if query.type == "integer" else {})
        yield {"name": query.name, "in": "query", "description": query.description}, schema

"""Describes the public surface of a checkout, and compares two such descriptions.

A description has sections. Each maps a name to its traits, which are words: a type, an allowed
value, a label, a position. A name extends its parent's after a dot or a space.

Run as a program, it prints the description: see tests/fixtures/released/README.md.
"""

import base64
import inspect
import json
import os
import re
import subprocess
import sys
import sysconfig
import tempfile
import tomllib
from pathlib import Path

import msgspec
import yaml

import apiservice
import visibility.sandbox
from tests.support import objects
from tests.support.cluster import Api, client_tls, eventually
from tests.support.exposition import Exposition
from tests.support.product import Product
from tests.support.team import Team
from visibility.model.settings import Settings

ROOT = Path(apiservice.__file__).parents[1]
REQUIRED = "required"
"""The one trait that may go but not come: callers must give this input."""


def losses(released, today):
    """What would break a program that was written against one section of a release."""
    found = []
    for name, traits in released.items():
        if name not in today:
            found.append(f"{name} is gone")
        elif lost := [t for t in traits.split() if t not in (REQUIRED, *today[name].split())]:
            found.append(f"{name} has lost {' '.join(lost)}")
    for name, traits in today.items():
        parent = re.sub(r"[ .][^ .]*$", "", name)
        was_required = REQUIRED in released.get(name, "").split()
        if REQUIRED in traits.split() and parent in released and not was_required:
            found.append(f"{name} is now required")
    return found


def section(entries):
    """From (name, *traits) tuples, in which a false trait does not apply."""
    return {name: " ".join(filter(None, traits)) for name, *traits in entries}


def schema_fields(name, schema, *traits, required=REQUIRED):
    """A JSON schema, and all that is nested in it. A reference is described by its name."""
    schema = schema | schema.get("allOf", [{}])[0]
    kind = schema.get("$ref", "").rpartition("/")[2] or schema.get("type")
    yield (
        name,
        kind,
        schema.get("format"),
        schema.get("x-kubernetes-int-or-string") and "int-or-string",
        schema.get("x-kubernetes-preserve-unknown-fields") and "any-fields",
        *(f"={value}" for value in schema.get("enum", ())),
        "default" in schema and _default(schema["default"]),
        *traits,
    )
    for field, nested in schema.get("properties", {}).items():
        needed = field in schema.get("required", ()) and required
        yield from schema_fields(f"{name}.{field}", nested, needed, required=required)
    for key, suffix in (("items", "[]"), ("additionalProperties", "{}")):
        if isinstance(schema.get(key), dict):
            yield from schema_fields(name + suffix, schema[key], required=required)


def openapi():
    with tempfile.TemporaryDirectory() as directory:
        _output(sys.executable, "-m", "visibility.api.specs", directory)
        documents = [json.loads(path.read_text()) for path in sorted(Path(directory).glob("v3-*"))]
    for document in documents:
        for path, operations in document["paths"].items():
            for method, operation in operations.items():
                yield from _route(f"{method.upper()} {path}", operation)
        for name, schema in document["components"]["schemas"].items():
            # In an answer, a required field is a promise rather than a demand.
            required = REQUIRED if name.endswith((".QueuePreview", "Spec")) else "always"
            yield from schema_fields(name, schema, required=required)


def _route(route, operation):
    yield route, operation["operationId"]
    for each in operation.get("parameters", ()):
        needed = each.get("required") and REQUIRED
        yield from schema_fields(f"{route} {each['name']}", each["schema"], each["in"], needed)
    messages = {"body": operation.get("requestBody", {})} | operation["responses"]
    for code, message in messages.items():
        if content := message.get("content"):
            schema = next(iter(content.values()))["schema"]
            yield from schema_fields(f"{route} {code}", schema, *content)


def crds():
    for path in sorted(ROOT.glob("deploy/admit/crds/*.yaml")):
        document = yaml.safe_load(path.read_text())
        if document["kind"] != "CustomResourceDefinition":
            continue
        spec, names = document["spec"], document["spec"]["names"]
        for version in filter(lambda each: each["served"], spec["versions"]):
            yield from schema_fields(
                f"{names['kind']}/{version['name']}",
                version["schema"]["openAPIV3Schema"],
                *(document["metadata"]["name"], spec["scope"], *names.get("shortNames", ())),
                *(f"/{subresource}" for subresource in version.get("subresources", ())),
            )


def helm():
    schema = json.loads((ROOT / "deploy/values.schema.json").read_text())
    values = yaml.safe_load((ROOT / "deploy/values.yaml").read_text())

    def with_defaults(node, value):
        if "$ref" in node:
            node = schema["definitions"][node["$ref"].rpartition("/")[2]]
        if "properties" not in node:
            return node if value is None else node | {"default": value}
        value = value or {}
        return node | {
            "properties": {
                k: with_defaults(v, value.get(k)) for k, v in node["properties"].items()
            },
            # Helm fills these in from values.yaml.
            "required": [key for key in node.get("required", ()) if key not in value],
        }

    return schema_fields("values", with_defaults(schema, values))


def settings():
    return _setting("settings", msgspec.inspect.type_info(Settings))


def _setting(name, info, *traits):
    match info:
        case msgspec.inspect.UnionType(types=(inner, msgspec.inspect.NoneType())):
            yield from _setting(name, inner, *traits)
        case msgspec.inspect.StructType():
            yield name, "object", *traits
            for field in info.fields:
                scalar = isinstance(field.default, str | int | float)
                more = (field.required and REQUIRED, scalar and _default(field.default))
                yield from _setting(f"{name}.{field.encode_name}", field.type, *more)
        case msgspec.inspect.CollectionType():
            yield name, "array", *traits
            yield from _setting(f"{name}[]", info.item_type)
        case msgspec.inspect.DictType():
            yield name, "object", *traits
            yield from _setting(f"{name}{{}}", info.value_type)
        case msgspec.inspect.LiteralType():
            yield name, *(f"={value}" for value in info.values), *traits
        case msgspec.inspect.CustomType():
            # These are parsed from text, and the names of their classes are not public.
            yield name, *traits
        case _:
            yield name, type(info).__name__.removesuffix("Type").lower(), *traits


def commands():
    """As their help lists them."""
    for script in tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]:
        yield (script,)
    version = _output(sys.executable, "-m", "visibility", "--version")
    yield "python -m visibility", version.split()[0]
    for program in ("visibility", "kubectl-queue"):
        overview = _output(program, "--help")
        yield from command_flags(program, overview)
        listed = re.search(r"^commands:\n((?:  .*\n)+)", overview, re.MULTILINE | re.IGNORECASE)
        for command in re.findall(r"^  (\S+)", listed[1], re.MULTILINE):
            yield from command_flags(f"{program} {command}", _output(program, command, "--help"))
    yield "kubectl-queue --version", _output("kubectl-queue", "--version") and "switch"


def command_flags(command, help_):
    operands = re.match(r"usage: kubectl queue [a-z]+ (.*)\[flags\]", help_)
    yield command, *(operands[1].replace("|", " ").split() if operands else ())
    for spellings, text in re.findall(r"^  (-\S+(?: \S+)*)(.*(?:\n   .*)*)", help_, re.MULTILINE):
        words = [spelling.split(" ", 1) for spelling in spellings.split(", ")]
        flag, value = [*words[-1], ""][:2]
        choices = value[1:-1].split("|") if "|" in value else ()
        if value in ("FORMAT", "MODE"):
            *choices, _ = _output("kubectl_complete-queue", command.split()[1], flag, "").split()
        default = re.search(r"\[default:\s+([^];]+)", text)
        yield (
            f"{command} {flag}",
            "value" if value else "switch",
            *(short for short, *_ in words[:-1]),
            *(f"={choice}" for choice in choices),
            default and f"default={default[1]}",
            "required]" in text and REQUIRED,
        )


def python():
    for package in (apiservice, visibility.sandbox):
        for name in package.__all__:
            yield from export(f"{package.__name__}.{name}", getattr(package, name))


def export(name, value):
    if inspect.isfunction(value):
        yield name, "async-function" if inspect.iscoroutinefunction(value) else "function"
        yield from _arguments(name, value)
    elif inspect.isclass(value):
        yield from _class(name, value)
    else:
        yield name, isinstance(value, str) and f"={value}"


def _class(name, cls):
    packages = ("apiservice", "visibility", cls.__module__)
    ours = [base for base in cls.__mro__ if base.__module__.startswith(packages)]
    public = {*apiservice.__all__, *visibility.sandbox.__all__}
    bases = [b for b in cls.__mro__[1:-1] if b.__module__ == "builtins" or b.__name__ in public]
    yield name, "class", *(base.__name__ for base in bases)
    # An exception with no constructor of its own has no signature.
    if not issubclass(cls, Exception) or inspect.isfunction(cls.__init__):
        yield from _arguments(name, cls)
    members = set()
    for base in ours:
        members |= {*vars(base), *inspect.get_annotations(base)}
        members |= set(re.findall(r"\bself\.(\w+)(?:: [^=\n]+)? = ", inspect.getsource(base)))
    for member in sorted(members):
        if member.startswith("_") and not re.fullmatch("__(a?enter|a?exit|call|iter)__", member):
            continue
        value = getattr(cls, member, None)
        if inspect.isfunction(value) or inspect.ismethod(value):
            bound = inspect.isfunction(inspect.getattr_static(cls, member))
            kind = "async-method" if inspect.iscoroutinefunction(value) else "method"
            yield f"{name}.{member}", kind
            if not member.startswith("_"):
                yield from _arguments(f"{name}.{member}", value.__get__(cls) if bound else value)
        else:
            yield f"{name}.{member}", "attribute"


def _arguments(name, function):
    for index, each in enumerate(inspect.signature(function).parameters.values()):
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            yield (f"{name} {'*' if each.kind is each.VAR_POSITIONAL else '**'}",)
            continue
        yield (
            f"{name} {each.name}",
            each.kind is not each.KEYWORD_ONLY and f"position={index}",
            each.kind is not each.POSITIONAL_ONLY and "keyword",
            each.default is each.empty and REQUIRED,
            isinstance(each.default, str | int | float) and _default(each.default),
        )


def metrics():
    """As a server reports them once it has admitted, evicted and finished a Workload."""
    parts = {"controller_manager": False, "scheduler": False, "kubelet": False, "nodes": ()}
    with visibility.sandbox.Sandbox(**parts) as sandbox, Product(sandbox) as product:
        _give_every_metric_a_series(product)
        secret = product.api.get("/api/v1/namespaces/queue-visibility/secrets/certificate")
        tls = client_tls(sandbox.kubeconfig)
        tls.load_verify_locations(cadata=base64.b64decode(secret["data"]["ca.crt"]).decode())
        with Api(f"https://localhost:{product.port}", tls) as server:
            scrape = Exposition(server.request("GET", "/metrics").text)
    for family in sorted(scrape.families, key=lambda family: family.name):
        # prometheus_client's own depend on the operating system.
        if family.samples and not family.name.startswith("process_"):
            labels = sorted({label for sample in family.samples for label in sample.labels})
            bounds = sorted({float(s.labels["le"]) for s in family.samples if "le" in s.labels})
            suffix = "_total" if family.type == "counter" else ""
            # One word for all labels, since one more would split the series that a query adds up.
            traits = (f"labels={','.join(labels)}", *(f"le={bound:g}" for bound in bounds))
            yield family.name + suffix, family.type, *traits


def _give_every_metric_a_series(product):
    check = objects.admission_check("check")
    product.create(check)
    product.api.patch(f"/apis/{objects.KUEUE}/admissionchecks/check/status", check)
    team = Team(product, admissionChecksStrategy={"admissionChecks": [{"name": "check"}]})

    def add_to_status(name, field, value):
        patch = [{"op": "add", "path": f"/status/{field}", "value": value}]
        team.api.patch(team.workload_path(name, "status"), patch)

    for name in ("evicted", "finished", "waiting"):
        team.add_workload(name, 2 if name == "waiting" else 0.5)
    for name in ("evicted", "finished"):
        eventually(lambda n=name: team.condition(n, "QuotaReserved"), ("True", "QuotaReserved"))
        add_to_status(name, "admissionChecks/0/state", "Ready")
        eventually(lambda n=name: team.condition(n, "Admitted"), ("True", "Admitted"))
    finished = check["status"]["conditions"][0] | {"type": "Finished"}
    add_to_status("finished", "conditions/-", finished)
    team.api.patch(team.workload_path("evicted"), {"spec": {"active": False}})
    eventually(team.admitted, [])
    eventually(team.pending, ["waiting"])


def _default(value):
    return "default=" + json.dumps(value, separators=(",", ":")).replace('"', "")


def _output(program, *arguments):
    command = [Path(sysconfig.get_path("scripts"), program), *arguments]
    environment = os.environ | {"COLUMNS": "100", "NO_COLOR": "1", "KUBECONFIG": os.devnull}
    return subprocess.check_output(command, env=environment, text=True)


SECTIONS = {
    each.__name__: each for each in (openapi, crds, helm, settings, commands, python, metrics)
}

if __name__ == "__main__":
    description = {name: section(entries()) for name, entries in SECTIONS.items()}
    yaml.safe_dump(description, sys.stdout, sort_keys=False, width=1000)

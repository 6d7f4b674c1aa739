"""Real Helm and kustomize, run on deploy/."""

import re
import subprocess

import yaml

from visibility.install.manifests import deploy_directory
from visibility.model.names import APP, NAMESPACE
from visibility.sandbox.binaries import find_binaries, find_tool

IMAGE = "registry.example/queue-visibility:1"
# Helm 4 applies on the server and Helm 3 on the client, so they differ on an upgrade.
HELM_VERSIONS = ("4.2.0", "3.19.0")
RELEASE = (APP, deploy_directory(), "--namespace", NAMESPACE, "--set", f"image={IMAGE}")


def helm_program(version=HELM_VERSIONS[0]):
    return find_tool("helm", f"kubernetes-helm =={version}")


def _rendered(*command, text=None):
    result = subprocess.run(command, input=text, capture_output=True, text=True)
    if result.returncode:
        raise ValueError(result.stderr)
    documents = filter(None, yaml.load_all(result.stdout, yaml.CSafeLoader))
    return [each for document in documents for each in document.get("items", [document])]


def helm_template(values, *flags, version=HELM_VERSIONS[0]):
    command = (helm_program(version), "template", *RELEASE, "--values", "-", *flags)
    return _rendered(*command, text=yaml.safe_dump(values))


def overlay(directory, *folders, image=IMAGE):
    """The kustomization that docs/tasks/install.md has the user write."""
    directory.mkdir(exist_ok=True)
    (directory / "deploy").symlink_to(deploy_directory())
    name, _, tag = image.partition(":")
    page = (deploy_directory().parent / "docs" / "tasks" / "install.md").read_text()
    kustomization = yaml.safe_load(
        re.search(r"^    resources:\n(    .*\n)+", page, re.MULTILINE)[0]
    )
    kustomization |= {
        "resources": [f"deploy/{folder}" for folder in folders],
        "images": [{"name": APP, "newName": name, "newTag": tag}],
    }
    (directory / "kustomization.yaml").write_text(yaml.safe_dump(kustomization))
    return directory


def kustomize(directory):
    return _rendered(find_binaries(["kubectl"]) / "kubectl", "kustomize", directory)


def only(objects, kind, name=None):
    (found,) = (
        each
        for each in objects
        if each["kind"] == kind and name in (None, each["metadata"]["name"])
    )
    return found

"""Puts recorded objects into a sandbox's etcd.

kube-apiserver would give them new UIDs and times, drop their status, and judge them by today's
rules. After an upgrade they are simply there.
"""

import copy
import json
import ssl
from base64 import b64encode

import trustme
from cryptography.hazmat.primitives import serialization

from tests.support.cluster import Api
from tests.support.product import collection

IN_FLIGHT = "queue-visibility.dev/in-flight"


def restore(sandbox, recorded):
    """Returns the objects as restored, in which only resourceVersions and key material are new."""
    tls = ssl.create_default_context(cafile=sandbox.etcd.ca)
    tls.load_cert_chain(*sandbox.etcd.client)
    documents, versions = copy.deepcopy(recorded), {}
    with Api(sandbox.etcd.url, tls) as etcd:
        # The Lease goes last, since it names resourceVersions.
        for document in sorted(documents, key=lambda each: each["kind"] == "Lease"):
            metadata = document["metadata"]
            if document["kind"] == "Secret":
                document["data"] = _key_material(document["data"])
            elif document["kind"] == "Lease":
                note = json.loads(metadata["annotations"][IN_FLIGHT])
                note["seen"] = int(versions[str(note["seen"])])
                note["writing"] = [[*key, versions[version]] for *key, version in note["writing"]]
                metadata["annotations"][IN_FLIGHT] = json.dumps(note)
            former = metadata.pop("resourceVersion")
            entry = {"key": _key(document).encode(), "value": json.dumps(document).encode()}
            written = etcd.create("/v3/kv/put", _encoded(entry))
            metadata["resourceVersion"] = versions[former] = written["header"]["revision"]
    return documents


def _key(document):
    metadata, group = document["metadata"], document["apiVersion"].rpartition("/")[0]
    custom = "" if group in ("batch", "coordination.k8s.io") else group
    plural = collection(document).rpartition("/")[2]
    parts = ("/registry", custom, plural, metadata.get("namespace"), metadata["name"])
    return "/".join(filter(None, parts))


def _key_material(layout):
    """A new certificate, key and CA in the recorded layout."""
    authority = trustme.CA()
    issued = authority.issue_cert(*layout["tls.crt"]["hosts"])
    key = serialization.load_pem_private_key(issued.private_key_pem.bytes(), None).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    certificate = issued.cert_chain_pems[0].bytes()
    values = {"ca.crt": authority.cert_pem.bytes(), "tls.crt": certificate, "tls.key": key}
    for name, each in layout.items():
        [block] = each["blocks"]
        assert values[name].startswith(f"-----BEGIN {block}-----".encode())
    return _encoded(values)


def _encoded(values):
    return {name: b64encode(value).decode() for name, value in values.items()}

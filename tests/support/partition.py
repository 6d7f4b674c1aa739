"""A second real kube-apiserver, whose way to etcd can be cut."""

import contextlib
import threading
from typing import NamedTuple
from urllib.parse import urlsplit

from tests.chaos.balancer import Balancer
from visibility.sandbox import free_port


class Partitionable(NamedTuple):
    url: str
    reaches_etcd: threading.Event
    """Clear it, and nothing passes between the two, though their connections stay open."""


@contextlib.contextmanager
def second_apiserver(sandbox, flags=()):
    port = free_port()
    with Balancer(port) as link:
        link.ports = {urlsplit(sandbox.etcd.url).port}
        with sandbox.another_apiserver(f"https://127.0.0.1:{port}", flags) as url:
            yield Partitionable(url, link.flowing)

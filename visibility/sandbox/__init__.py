"""A real local control plane, for the demo, the tests and the benchmark."""

from visibility.sandbox.control_plane import Sandbox
from visibility.sandbox.errors import SandboxError
from visibility.sandbox.nodes import Node
from visibility.sandbox.pki import KeyPair
from visibility.sandbox.processes import Process, free_port

__all__ = ["KeyPair", "Node", "Process", "Sandbox", "SandboxError", "free_port"]

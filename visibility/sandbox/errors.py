"""How the sandbox fails."""

from visibility.errors import VisibilityError


class SandboxError(VisibilityError):
    """The local control plane could not be fetched, started or kept running."""

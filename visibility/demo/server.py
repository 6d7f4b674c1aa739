"""Installs and runs the server for the demo, with the commands that an administrator would use."""

import asyncio
import os
import sys
from dataclasses import dataclass
from pathlib import Path

from visibility.demo.waiting import until
from visibility.errors import VisibilityError
from visibility.install.kinds import REGISTRATIONS, SERVICE_ACCOUNT
from visibility.install.manifests import Manifest, load_all
from visibility.install.plan import installed_among
from visibility.install.target import External, Image
from visibility.install.waiting import unreadiness
from visibility.kube.client import Client
from visibility.kube.errors import ClusterError
from visibility.kube.kubeconfig import loader
from visibility.model.kinds import CRD
from visibility.model.names import APP, NAMESPACE
from visibility.sandbox.kubeconfig import write_kubeconfig
from visibility.sandbox.processes import LOOPBACK, Process, Supervisor
from visibility.server.pki import LIFETIME


@dataclass(frozen=True, slots=True)
class Target:
    """A cluster, as kubectl's flags would name it."""

    kubeconfig: str
    context: str | None = None

    @property
    def context_flag(self) -> list[str]:
        return [f"--context={self.context}"] if self.context else []


@dataclass
class Server:
    client: Client
    target: Target
    supervisor: Supervisor
    bind_address: str = LOOPBACK
    _process: Process | None = None

    def check(self) -> None:
        if self._process:
            self._process.check()

    async def install(self, placement: External | Image) -> None:
        if isinstance(placement, Image):
            await self._run("install", f"--image={placement.reference}")
        else:
            await self._run("install", f"--external={placement.host}:{placement.port}")
            self._process = self._start(
                Target(str(await self._service_account_kubeconfig())),
                "serve",
                f"--bind-address={self.bind_address}",
                f"--port={placement.port}",
                f"--data-dir={self.supervisor.directory / 'data'}",
            )

    async def uninstall(self) -> None:
        # Whether anyone else's waiting Jobs may start is not for the demo to decide.
        await self._run("uninstall", "--keep-suspended")

    async def installed(self) -> list[Manifest]:
        """What the cluster has of an installation. The CRDs outlast one, so they do not count."""
        known = [manifest for manifest in load_all() if manifest.kind != CRD]
        return await installed_among(self.client, known)

    async def wait_until_available(self, seconds: float, advice: str = "") -> None:
        """Waits until kube-apiserver reaches the server. `advice` ends the error's message."""

        async def available() -> bool:
            for manifest in registrations:
                if problem := unreadiness(manifest, await self.client.get(manifest.path)):
                    raise ClusterError(f"{manifest}: {problem}")
            return True

        try:
            registrations = [each for each in await self.installed() if each.kind in REGISTRATIONS]
            if not registrations:
                raise VisibilityError("the installation is incomplete: it has no APIService")
            await until(available, "kube-apiserver to reach the server", self.check, seconds)
        except VisibilityError as error:
            raise VisibilityError(f"{error}{advice}") from error

    async def _run(self, command: str, *arguments: str) -> None:
        process = self._start(self.target, command, *arguments)
        try:
            while (exit_code := process.exit_code) is None:  # noqa: ASYNC110
                await asyncio.sleep(0.1)
        finally:
            process.kill()
        if exit_code:
            raise VisibilityError(
                f"{command} failed: {process.last_words().removeprefix('error: ')}"
            )

    def _start(self, target: Target, command: str, *arguments: str) -> Process:
        # Only the variable takes a list of files.
        env = {**os.environ, "KUBECONFIG": target.kubeconfig}
        words = [sys.executable, "-m", "visibility", command, *arguments, *target.context_flag]
        return self.supervisor.start(f"visibility-{command}", words, env)

    async def _service_account_kubeconfig(self) -> Path:
        """Writes a kubeconfig that gives the server the shipped RBAC, not the user's rights."""
        flags = {"kubeconfig": self.target.kubeconfig, "context": self.target.context}
        request = await self.client.create(
            SERVICE_ACCOUNT.path(NAMESPACE, APP, "token"),
            {"spec": {"expirationSeconds": int(LIFETIME.total_seconds())}},
        )
        return write_kubeconfig(
            self.supervisor.directory / "server.kubeconfig",
            loader.load(flags).cluster,
            {"token": request["status"]["token"]},
            NAMESPACE,
        )

"""Starts the server, and runs it until it is told to stop."""

import asyncio
import contextlib
import functools
import ipaddress
import logging
import signal
import time
from importlib.metadata import version
from pathlib import Path

import uvloop

import apiservice
from visibility.api.groups import TITLE, groups
from visibility.api.source import Source
from visibility.cache.cache import Cache
from visibility.controllers import history
from visibility.controllers.leader import lead
from visibility.controllers.settings import SettingsLoader
from visibility.controllers.webhook.handler import JobWebhook
from visibility.controllers.webhook.lookups import Access, Lookups
from visibility.errors import VisibilityError
from visibility.install.find_kueue import sign_of_kueue
from visibility.install.state import (
    has_mutable_job_resources,
    require_installation,
    wait_until_uninstalled,
)
from visibility.kube.client import Client, connect
from visibility.kube.informers.informers import Informers
from visibility.kube.lease import Lease
from visibility.metrics.endpoint import Health, Metrics
from visibility.model import kinds, names
from visibility.model.document import Document
from visibility.model.kueue.catalog import ConfigMap
from visibility.model.names import Mode
from visibility.server import collector, logs
from visibility.server.beside_kueue import BesideKueue
from visibility.server.certificates import CertificateRotator
from visibility.server.loop import Loop
from visibility.server.records import Records, data_directory
from visibility.server.routes import webhook_routes

log = logging.getLogger(__name__)

_AUTHENTICATION = (apiservice.AUTHENTICATION_NAMESPACE, apiservice.AUTHENTICATION_CONFIG_MAP)


class _UninstalledError(Exception):
    """Ends the replica's task group."""


def serve(
    *,
    kubeconfig: str | None,
    context: str | None,
    mode: Mode,
    bind_address: str,
    port: int,
    verbose: bool,
    data_dir: Path | None = None,
) -> None:
    logs.configure(verbose)

    async def main(directory: Path) -> None:
        this = asyncio.current_task()
        assert this is not None
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, this.cancel)
        with contextlib.suppress(asyncio.CancelledError):
            async with connect(kubeconfig, context) as client:
                replica = await Replica.prepare(client, mode, directory)
                collector.tune(replica.cache.store)
                await replica.run(bind_address, port)

    with data_directory(data_dir) as directory:
        uvloop.run(main(directory), loop_factory=Loop)


class Replica:
    """One server process. Every replica watches and serves; the Lease's holder also writes."""

    def __init__(self, client: Client, mode: Mode, username: str, directory: Path) -> None:
        self._client = client
        self._mode = mode
        self._synced = False
        self.cache = Cache(mode, time.time)
        self.informers = Informers(client, self.cache)
        authentication = self.informers.config_map(*_AUTHENTICATION, background=True)
        authentication.subscribe(self._authentication_changed)
        last_good = self.informers.config_map(
            names.NAMESPACE, names.LAST_GOOD_SETTINGS_CONFIG_MAP, background=True
        )
        self._settings = SettingsLoader(client, self.cache, self.informers.settings, last_good)
        lookups = Lookups(self.cache.snapshot, self._allows, client.find)
        webhook = JobWebhook(self.cache.snapshot, username, lookups)
        self._lease = Lease(client, lambda: self.informers.fresh)
        source = Source(
            self.cache, lambda: self.informers.fresh, lambda: self.informers.behind, self._is_admin
        )
        self._records = Records(client, source.unchecked_insight, self.informers, directory)
        source.records = keeper = self._records.keeper
        source.forecaster.on_estimate = keeper.recorder.note_estimate
        self._beside_kueue = BesideKueue(client, self._settings, source)
        stored_history = self.informers.config_map(names.NAMESPACE, history.NAME, background=True)
        self._history = history.HistoryKeeper(source.estimator, stored_history, names.NAMESPACE)
        metrics = Metrics(self.cache, source, version(names.APP), self._health, keeper)
        hooks = webhook_routes(webhook, lambda: self._synced) if mode is Mode.ADMIT else ()
        self._server = apiservice.Server(
            groups(source),
            title=TITLE,
            version=version(names.APP),
            post=client.create,
            routes=[metrics.route, *hooks],
            on_served=metrics.requests.count,
            # Staleness must not count: an unavailable APIService stalls namespace deletion.
            ready=lambda: self._synced,
        )
        self._certificates = CertificateRotator(client, mode, self._server.set_certificate)

    @classmethod
    async def prepare(cls, client: Client, mode: Mode, directory: Path) -> "Replica":
        """Makes a replica, or raises VisibilityError for whatever would keep it from working."""
        if mode is Mode.ADMIT and (sign := await _sign_of_kueue(client)):
            raise VisibilityError(
                f"Kueue runs in this cluster ({sign}), and two admission loops would hand out "
                "the same quota twice; use --mode observe"
            )
        await require_installation(client, mode)
        review = await client.create("/apis/authentication.k8s.io/v1/selfsubjectreviews", {})
        username = review["status"]["userInfo"]["username"]
        replica = cls(client, mode, username, directory)
        await replica.informers.probe()
        replica.cache.store.mutable_job_resources = await has_mutable_job_resources(client)
        return replica

    async def run(self, bind_address: str, port: int) -> None:
        authentication = await self._client.get(kinds.CONFIG_MAP.path(*_AUTHENTICATION))
        try:
            self._server.set_authentication(authentication.get("data") or {})
            # A pod cannot know which IP families its cluster has.
            everywhere = ipaddress.ip_address(bind_address).is_unspecified
            port = await self._server.start(None if everywhere else bind_address, port)
            log.info("%s", self._client.notice)
            await self._certificates.reconcile()
        except (apiservice.ConfigurationError, apiservice.ListenError) as error:
            raise VisibilityError(str(error)) from error
        log.info("serving in %s mode on %s, port %d", self._mode, bind_address, port)
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._certificates.run())
                tasks.create_task(self.informers.run())
                await self.informers.wait_until_synced()
                if self._mode is Mode.OBSERVE:
                    await self._beside_kueue.read_settings()
                    tasks.create_task(self._beside_kueue.run())
                self._synced = True
                listed = {"workloads": len(self.cache.store.workloads)}
                log.info("in sync, with %(workloads)d Workloads", listed)
                parts = (self._client, self.cache, self.informers, self._lease, self._settings)
                tasks.create_task(self._settings.run())
                tasks.create_task(self._history.read())
                tasks.create_task(self._records.run())
                tasks.create_task(self._lease.run(functools.partial(lead, *parts, self._history)))
                await wait_until_uninstalled(self._client, self._mode, lambda: self.informers.fresh)
                raise _UninstalledError
        except* _UninstalledError:
            log.info(
                "stopping: the installation in %s mode, or our right to it, is gone", self._mode
            )
        finally:
            await self._server.stop()

    def _health(self) -> Health:
        return Health(self._lease.leading, self.informers.staleness, self._settings.valid)

    def _authentication_changed(self, old: ConfigMap | None, new: ConfigMap | None) -> None:
        try:
            if new is not None:
                self._server.set_authentication(new.data)
        except apiservice.ConfigurationError as error:
            log.warning("keeping the previous authentication settings: %s", error)

    async def _is_admin(self, user: apiservice.User) -> bool:
        access = apiservice.ResourceAccess("list", names.GROUP, "queuepositions")
        return await self._server.authorizer.allows(user, access)

    async def _allows(self, user_info: Document, asked: Access) -> bool:
        verb, kind, namespace, subresource = asked
        access = apiservice.ResourceAccess(
            verb, kind.group, kind.plural, subresource=subresource, namespace=namespace
        )
        return await self._server.authorizer.allows(
            apiservice.User.from_user_info(user_info), access
        )


async def _sign_of_kueue(client: Client) -> str | None:
    try:
        return await sign_of_kueue(client)
    except VisibilityError:
        # Without our RBAC this fails first, and the lack of an installation is the better message.
        await require_installation(client, Mode.ADMIT)
        raise

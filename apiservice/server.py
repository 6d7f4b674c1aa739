"""The server an application creates, feeds with certificates, starts and stops."""

import asyncio
import contextlib
import os
import socket
from collections.abc import Callable, Mapping, Sequence

from aiohttp import web

from apiservice.api import GroupVersion, Route, check_unique
from apiservice.auth.authentication import Authenticator
from apiservice.auth.authorization import Authorizer
from apiservice.auth.reviews import Post, ReviewPolicy
from apiservice.auth.trust import Trust
from apiservice.discovery.catalog import Catalog
from apiservice.errors import ConfigurationError, ListenError
from apiservice.http.heads import BoundedServer
from apiservice.http.limits import Limits
from apiservice.http.tls import ReloadingContext
from apiservice.logs import http_log, log
from apiservice.pipeline import HEALTH_PATHS, Pipeline, Served
from apiservice.resources import Resources
from apiservice.watch import Watches

# Longer than the aggregator's 90 s, so it never sends a request on a connection being closed.
_KEEPALIVE = 120
_BACKLOG = 1024
# uvloop accepts one connection for each listener in each round of the loop. With only one, a burst
# of webhook calls keeps the aggregator's probe waiting until it marks the API unavailable.
_LISTENERS = 32
# aiohttp stops reading from a connection that holds twice this much of an unread body.
_READ_BUFFER = 64 << 10
_DEFAULT_LIMITS = Limits()
_DEFAULT_REVIEWS = ReviewPolicy()


class Server:
    """An extension API server. It can be started once."""

    def __init__(
        self,
        apis: Sequence[GroupVersion],
        *,
        post: Post,
        title: str,
        version: str,
        routes: Sequence[Route] = (),
        ready: Callable[[], bool] = lambda: True,
        on_served: Callable[[Served], None] | None = None,
        limits: Limits = _DEFAULT_LIMITS,
        reviews: ReviewPolicy = _DEFAULT_REVIEWS,
    ) -> None:
        check_unique("group version", (api.api_version for api in apis))
        _check_routes(routes)
        self.authorizer = Authorizer(post, reviews)
        self._authenticator = Authenticator(post, reviews)
        self._limits = limits
        self._tls = ReloadingContext()
        self._watches = Watches(limits)
        self._runner: web.ServerRunner | None = None
        self._pipeline = Pipeline(
            authenticator=self._authenticator,
            authorizer=self.authorizer,
            catalog=Catalog(apis, title, version, limits.write_timeout),
            resources=Resources(apis, limits, self._watches),
            routes={route.path: route for route in routes},
            limits=limits,
            ready=ready,
            on_served=on_served,
        )

    def set_certificate(self, certificate: bytes, key: bytes) -> None:
        """Serves this PEM chain and key to new connections, or raises ConfigurationError."""
        self._tls.set_certificate(certificate, key)

    def set_authentication(self, data: Mapping[str, str]) -> None:
        """Applies the ConfigMap's `data`, to open connections too, or raises ConfigurationError."""
        trust = Trust.parse(data)
        if not (trust.proxy_cas and trust.username_headers):
            log.warning(
                "kube-apiserver publishes no request-header CA or username header, so its requests "
                "will be refused. It needs the --requestheader-* flags."
            )
        if trust != self._authenticator.trust:
            self._tls.set_trust(trust)
            self._authenticator.trust = trust

    async def start(self, host: str | None, port: int) -> int:
        """Listens and returns the port, or raises ListenError. No host means every interface."""
        limits = self._limits
        http = BoundedServer(
            self._pipeline.handle,
            head_size=limits.head_size,
            access_log=None,
            logger=http_log,
            auto_decompress=False,
            read_bufsize=_READ_BUFFER,
            keepalive_timeout=_KEEPALIVE,
            max_headers=limits.headers,
            max_line_size=limits.line_size,
            max_field_size=limits.line_size,
        )
        # aiohttp waits this long for handlers, and as long again before it cancels them.
        runner = web.ServerRunner(http, shutdown_timeout=limits.shutdown_timeout / 2)
        await runner.setup()
        try:
            await self._listen(runner, host, port)
        except (OSError, OverflowError) as error:
            await runner.cleanup()
            where = host or "all interfaces"
            raise ListenError(f"cannot listen on port {port} of {where}: {_why(error)}") from error
        self._runner = runner
        return int(runner.addresses[0][1])

    async def _listen(self, runner: web.ServerRunner, host: str | None, port: int) -> None:
        loop = asyncio.get_running_loop()
        bound = await loop.create_server(asyncio.Protocol, host, port, start_serving=False)
        with contextlib.closing(bound):
            for each in [*bound.sockets] * _LISTENERS:
                site = web.SockSite(runner, each.dup(), ssl_context=self._tls, backlog=_BACKLOG)
                await site.start()

    async def stop(self) -> None:
        """Ends watches, stops listening, and gives requests in flight a moment to finish."""
        self._watches.end_all()
        runner, self._runner = self._runner, None
        if runner:
            await runner.cleanup()
        await self._authenticator.close()
        await self.authorizer.close()


def _check_routes(routes: Sequence[Route]) -> None:
    check_unique("route", [*HEALTH_PATHS, *(route.path for route in routes)])
    for route in routes:
        if not route.path.startswith("/") or route.path.split("/")[1] in ("apis", "openapi"):
            raise ConfigurationError(
                f"route {route.path!r} must start with / and lie outside /apis and /openapi"
            )


def _why(error: Exception) -> str:
    if isinstance(error, OSError) and error.errno and not isinstance(error, socket.gaierror):
        return os.strerror(error.errno).lower()
    return str(error)

"""The client's pool of connections to kube-apiserver, direct or through a SOCKS proxy."""

import weakref
from typing import Any

import aiohttp
import aiohttp_socks
from aiohttp.connector import Connection

from visibility.kube.kubeconfig.proxy import Proxy


class Pool(aiohttp.TCPConnector):
    """A connector that reuses no connection made before `generation` was last raised."""

    def __init__(self, **options: Any) -> None:
        # Callers bound their own concurrency; a shared cap would let writes starve the Lease.
        super().__init__(limit=0, **options)
        self.generation = 0
        self._made_in = weakref.WeakKeyDictionary[Any, int]()

    async def connect(self, *args: Any, **options: Any) -> Connection:
        while True:
            connection = await super().connect(*args, **options)
            if self._made_in.setdefault(connection.protocol, self.generation) == self.generation:
                return connection
            connection.close()


class _SocksPool(Pool, aiohttp_socks.ProxyConnector):
    pass


def new_pool(proxy: Proxy | None) -> Pool:
    if not (proxy and proxy.is_socks):
        return Pool()
    login = {"username": proxy.username or None, "password": proxy.password or None}
    return _SocksPool(host=proxy.host, port=proxy.port, rdns=True, **login)

"""The dashboard over the real API's handlers and a World, with no cluster behind."""

import contextlib
import threading

from tests.support.browser import tab
from tests.support.local_server import LocalServer
from visibility.dashboard.refusal import RefusalError
from visibility.dashboard.server import Dashboard


class Relay:
    """With `only`, it refuses all but that namespace, as RBAC would."""

    def __init__(self, server, only=None):
        self.server, self._only = server, only
        self.answering = threading.Event()
        self.answering.set()

    def describe(self):
        return {"cluster": "lab", "namespace": "ns"}

    def user(self):
        return "ana"

    def ask(self, path, query, body):
        self.answering.wait()
        if self._only and f"/namespaces/{self._only}/" not in path:
            raise RefusalError(403, "Forbidden", 'user "ana" may not list it')
        response = self.server.api.request("GET", path, params=query)
        if response.status != 200:
            raise RefusalError(response.status, *map(response.json().get, ("reason", "message")))
        return response.json()


@contextlib.contextmanager
def page_of(browser, world, address="", only=None, **options):
    """Yields the page. `page.change(function)` changes the World, and has the page look again."""
    with LocalServer(world) as server, Dashboard(relay := Relay(server, only)) as dashboard:
        threading.Thread(target=dashboard.serve_forever, args=(0.005,), daemon=True).start()
        try:
            with tab(browser, dashboard.url + address, **options) as page:

                def change(function):
                    server.call(function)
                    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")

                page.change, page.relay = change, relay
                yield page
        finally:
            relay.answering.set()
            dashboard.shutdown()

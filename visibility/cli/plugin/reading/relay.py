"""The dashboard's way to the cluster: the plugin's own client, with the user's credentials."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from queue import Empty, LifoQueue

from visibility.cli.plugin.kube.client import Client
from visibility.cli.plugin.kube.errors import ApiError
from visibility.cli.plugin.reading.scopes import who_am_i
from visibility.dashboard.refusal import RefusalError
from visibility.errors import VisibilityError
from visibility.model.document import Document

# Bounded, or a page left open would pile up requests all night behind a sign-in prompt.
_CONNECTIONS = 12
_SECONDS_IN_LINE = 10
_REASONS = {401: "Unauthorized", 403: "Forbidden", 404: "NotFound"}


class Relay:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._idle: LifoQueue[Client] = LifoQueue()
        for _ in range(_CONNECTIONS):
            # The page asks again by itself, and has to know at once that it is out of date.
            self._idle.put(client.fork(patient=False))

    def describe(self) -> Document:
        return {"cluster": self._client.label, "namespace": self._client.namespace}

    def user(self) -> str:
        with self._connection() as client:
            return who_am_i(client)

    def ask(self, path: str, query: Mapping[str, str], body: bytes | None) -> Document:
        with self._connection() as client:
            return client.get(path, query) if body is None else client.post(path, body)

    @contextmanager
    def _connection(self) -> Iterator[Client]:
        try:
            client = self._idle.get(timeout=_SECONDS_IN_LINE)
        except Empty:
            message = "earlier requests are still unanswered"
            raise RefusalError(503, "Unavailable", message) from None
        try:
            yield client
        except ApiError as error:
            if 400 <= error.code < 500 and not error.busy:
                reason = _REASONS.get(error.code, "BadRequest")
                raise RefusalError(error.code, reason, str(error)) from None
            raise RefusalError(503, "Unavailable", str(error)) from None
        except VisibilityError as error:
            raise RefusalError(502, "Unavailable", str(error)) from None
        finally:
            self._idle.put(client)

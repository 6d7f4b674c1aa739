"""The server's event loop: uvloop, with a safe way to give up a connection that is being made."""

import asyncio
from typing import Any

import uvloop

_GRACE_SECONDS = 1.0


class Loop(uvloop.Loop):
    async def create_connection(self, *arguments: Any, **options: Any) -> Any:
        """Keeps a cancellation from the first steps of a connection.

        Cancelled there, uvloop closes the socket without telling its TLS layer, which goes on to
        write to it and logs a fatal error.
        """
        dial = self.create_task(super().create_connection(*arguments, **options))
        try:
            return await asyncio.shield(dial)
        except asyncio.CancelledError:
            dial.add_done_callback(_hang_up)
            self.call_later(_GRACE_SECONDS, dial.cancel)
            raise


def _hang_up(dial: asyncio.Task[Any]) -> None:
    if not (dial.cancelled() or dial.exception()):
        transport, _ = dial.result()
        transport.abort()

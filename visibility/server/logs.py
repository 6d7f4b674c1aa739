"""Logging: one line for each record, whatever its text holds."""

import logging


class _OneLine(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        line = super().formatMessage(record)
        return "".join(c if c.isprintable() else repr(c)[1:-1] for c in line)


def configure(verbose: bool) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_OneLine("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%S%z"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    # The kubeconfig loader logs what it then raises, and that is reported once already.
    logging.getLogger("kubernetes_asyncio").setLevel(logging.CRITICAL)
    for package in ("visibility", "apiservice"):
        logging.getLogger(package).setLevel(logging.DEBUG if verbose else logging.INFO)

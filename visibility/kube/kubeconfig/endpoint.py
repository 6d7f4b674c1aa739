"""Where kube-apiserver is, and by which way it is reached."""

from urllib.parse import urlsplit

from visibility.errors import VisibilityError
from visibility.kube.kubeconfig import proxy
from visibility.kube.kubeconfig.loader import Config


class Endpoint:
    """The server of a configuration. No text made of it shows a password."""

    def __init__(self, config: Config) -> None:
        cluster = config.cluster
        server = str(cluster["server"])
        try:
            url = urlsplit(server if "://" in server else f"https://{server}")
            self.secure = url.scheme == "https"
            self.host, self.port = url.hostname or "", url.port or (443 if self.secure else 80)
            if url.scheme not in ("http", "https") or not self.host.encode("idna"):
                raise ValueError
            if " " in server or not server.isprintable():
                raise ValueError
        except ValueError:
            raise VisibilityError(f"the server's address {server!r} is not a URL") from None
        self.prefix = url.path.rstrip("/")
        self.server_name = str(cluster.get("tls-server-name") or self.host)
        self.proxy = proxy.choose(cluster.get("proxy-url") or "", url.scheme, self.host, self.port)
        self.url = f"{url.scheme}://{url.netloc.rpartition('@')[2]}{self.prefix}"
        self.context = config.context

    def __str__(self) -> str:
        return self.url + (f" through the proxy {self.proxy.host}" if self.proxy else "")

    @property
    def notice(self) -> str:
        """The line that a command prints on standard error before it writes to the cluster."""
        context = f"context {self.context!r}" if self.context else "no context"
        return f"Cluster: {context}, server {self}"

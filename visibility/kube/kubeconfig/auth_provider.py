"""Renews the token of an `oidc` or `gcp` auth-provider. The kubeconfig itself is never written."""

import base64
import http.client
import json
import math
import shlex
import subprocess
import time
import urllib.request
from urllib.parse import urlencode

from visibility.errors import VisibilityError
from visibility.kube.kubeconfig.credentials import basic
from visibility.kube.kubeconfig.loader import Entry, material
from visibility.kube.kubeconfig.tls import TlsSettings
from visibility.model.times import parse_time

# Longer than the minute between two looks at the credentials.
_EARLY = 120
_TIMEOUT = 30


def renewed(provider: Entry) -> Entry:
    """The provider with a new token, or as it is if its token is good for a while yet."""
    name, config = provider.get("name"), provider.get("config") or {}
    try:
        if name == "oidc" and _is_due(config.get("id-token"), _expiry_of_id_token(config)):
            if config.get("refresh-token"):
                config = config | _from_issuer(config)
        elif name == "gcp" and _is_due(config.get("access-token"), _stored_expiry(config)):
            config = config | _from_command(config)
    except KeyError as error:
        raise VisibilityError(f"auth-provider {name} cannot renew its token: no {error}") from None
    except (
        OSError,
        ValueError,
        TypeError,
        http.client.HTTPException,
        subprocess.SubprocessError,
    ) as error:
        raise VisibilityError(f"auth-provider {name} cannot renew its token: {error}") from None
    return provider | {"config": config}


def _is_due(token: object, expiry: float) -> bool:
    return not token or expiry - _EARLY <= time.time()


def _stored_expiry(config: Entry) -> float:
    return parse_time(str(config["expiry"])) if config.get("expiry") else math.inf


def _expiry_of_id_token(config: Entry) -> float:
    try:
        _, claims, _ = str(config["id-token"]).split(".")
        return float(json.loads(base64.urlsafe_b64decode(claims + "=="))["exp"])
    except (KeyError, TypeError, ValueError):
        return math.inf


def _from_issuer(config: Entry) -> Entry:
    tls = TlsSettings(material(config, "idp-certificate-authority")).context()

    def ask(request: urllib.request.Request | str) -> Entry:
        with urllib.request.urlopen(request, timeout=_TIMEOUT, context=tls) as response:
            return dict(json.load(response))

    issuer = str(config["idp-issuer-url"]).rstrip("/")
    endpoint = ask(f"{issuer}/.well-known/openid-configuration")["token_endpoint"]
    form = {"grant_type": "refresh_token", "refresh_token": config["refresh-token"]}
    request = urllib.request.Request(endpoint, urlencode(form).encode())
    login = basic(config["client-id"], config.get("client-secret") or "")
    request.add_unredirected_header("Authorization", login)
    answer = ask(request)
    refresh_token = answer.get("refresh_token") or config["refresh-token"]
    return {"id-token": answer["id_token"], "refresh-token": refresh_token}


def _from_command(config: Entry) -> Entry:
    command = [config["cmd-path"], *shlex.split(str(config.get("cmd-args") or ""))]
    output = subprocess.check_output(command, stdin=subprocess.DEVNULL, timeout=_TIMEOUT)
    credential = json.loads(output)["credential"]
    return {"access-token": credential["access_token"], "expiry": credential["token_expiry"]}

"""What the environment says of proxies and certificates, and what a failed connection means."""

from __future__ import annotations

import errno
import os
import socket
import ssl
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from ipaddress import ip_address, ip_network

from yarl import URL

from ..auth.addresses import is_loopback
from ..types.errors import ProviderError

_BUNDLE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")


def proxy_for(url: URL) -> URL | None:
    """The proxy of HTTPS_PROXY, HTTP_PROXY, ALL_PROXY or the system's settings, unless NO_PROXY applies."""
    host = url.host or ""
    if is_loopback(host):
        return None
    from urllib.request import getproxies, proxy_bypass

    proxies = getproxies()
    named = (proxies.get(url.scheme) or proxies.get("all") or "").strip()
    if not named or proxy_bypass(f"{host}:{url.port}") or _excepted(host, proxies.get("no", "")):
        return None
    with suppress(ValueError):
        proxy = URL(named if "://" in named else f"http://{named}")
        if proxy.scheme in ("http", "https") and proxy.host:
            return proxy
    raise _permanent(
        f"Set {url.scheme.upper()}_PROXY to a URL such as http://proxy:8080. SOCKS is not supported."
    )


def _excepted(host: str, no_proxy: str) -> bool:
    """The forms of NO_PROXY that urllib does not read: "*.example.com" and "10.0.0.0/8"."""
    for entry in no_proxy.lower().replace(",", " ").split():
        if entry.startswith("*") and host.endswith(entry[1:]):
            return True
        with suppress(ValueError):
            if ip_address(host) in ip_network(entry, strict=False):
                return True
    return False


def tls_context() -> ssl.SSLContext:
    """Trusts the bundle that the environment names now, or else the system's certificates and certifi's."""
    variable = next(filter(os.environ.get, _BUNDLE_VARIABLES), "")
    bundle, folder = os.path.expanduser(os.environ.get(variable, "")), os.environ.get("SSL_CERT_DIR")
    if os.path.isdir(bundle):
        bundle, folder = "", bundle
    try:
        return _context(bundle or None, folder or None, bundle and os.path.getmtime(bundle))
    except OSError:
        raise _permanent(
            f"{variable} names {bundle}, which is not a readable file of PEM certificates."
        ) from None


@cache
def _context(bundle: str | None, folder: str | None, _modified: object) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=bundle, capath=folder)
    # Python on macOS may see no system certificates, and Windows fetches its own only as browsers need them.
    if not (bundle or folder or ssl.get_default_verify_paths().cafile):
        import certifi

        context.load_verify_locations(certifi.where())
    return context


def unreachable(error: BaseException, url: URL, proxy: URL | None, *, connected: bool) -> ProviderError:
    """Why no reply began. If a connection was made, the server may have worked on the request.

    The library's own message is left out: it holds whole URLs, with credentials.
    """
    where = f"{url.origin()} through the proxy {proxy.origin()}" if proxy else str(url.origin())
    causes = list(_causes(error))
    for cause in causes:
        if isinstance(cause, ssl.SSLCertVerificationError) and hasattr(cause, "verify_message"):
            return _permanent(
                f"The certificate of {where} is not trusted ({cause.verify_message}).\n"
                "If your organisation signs its own, set SSL_CERT_FILE to its bundle."
            )
        if getattr(cause, "reason", None) in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE"):
            return _permanent(f"{where} does not speak TLS. Should its URL begin with http://?")
        if isinstance(cause, socket.gaierror):
            return ProviderError("unavailable", f"Could not find {where}. Check the URL and your connection.")
    numbers = [cause.errno for cause in causes if isinstance(cause, OSError) and cause.errno]
    if errno.ECONNREFUSED in numbers or any(isinstance(cause, ConnectionRefusedError) for cause in causes):
        if is_loopback((proxy or url).host or ""):
            # The server may be restarting, but more likely was never started: retry, and quickly.
            message = f"Nothing is listening at {(proxy or url).origin()}. Start it, or check the port."
            return ProviderError("unavailable", message, retry_after=0.25)
        return ProviderError("unavailable", f"Could not reach {where}: the connection was refused.")
    if errno.EMFILE in numbers or errno.ENFILE in numbers:
        message = f"Could not reach {where}: too many files are open. Close some, or raise `ulimit -n`."
        return ProviderError("unavailable", message, overloaded=True)
    system = numbers and not any(isinstance(cause, ssl.SSLError) for cause in causes)
    reason = os.strerror(numbers[-1]) if system else type(error).__name__
    if connected:
        message = f"The connection to {where} broke before an answer came ({reason}). Check your connection."
        return ProviderError("unavailable", message, may_be_billed=True)
    return ProviderError("unavailable", f"Could not reach {where} ({reason}). Check your connection.")


def proxy_refusal(status: int, url: URL, proxy: URL) -> ProviderError:
    advice = "Put user:password@ in its URL." if status == 407 else "Check HTTPS_PROXY and NO_PROXY."
    message = f"The proxy {proxy.origin()} answered {status} for {url.origin()}. {advice}"
    return ProviderError("unavailable", message, retryable=status >= 500)


def _causes(error: BaseException | None, depth: int = 8) -> Iterator[BaseException]:
    if error is not None and depth:
        yield error
        for inner in getattr(error, "exceptions", None) or [error.__cause__ or error.__context__]:
            yield from _causes(inner, depth - 1)


def _permanent(message: str) -> ProviderError:
    return ProviderError("unavailable", message, retryable=False)

"""What the environment says of proxies and certificates."""

from __future__ import annotations

import os
import ssl
from contextlib import suppress
from functools import cache
from ipaddress import ip_address, ip_network

from yarl import URL

from ..types.errors import ProviderError
from .addresses import is_loopback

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
    raise permanent(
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
        raise permanent(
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


def permanent(message: str) -> ProviderError:
    """A failure to connect that no retry cures."""
    return ProviderError("unavailable", message, retryable=False)

"""What a failed connection means."""

from __future__ import annotations

import errno
import os
import socket
import ssl
from collections.abc import Iterator

from yarl import URL

from ..auth.addresses import is_loopback
from ..auth.proxies import permanent
from ..types.errors import ProviderError


def unreachable(error: BaseException, url: URL, proxy: URL | None, *, connected: bool) -> ProviderError:
    """Why no reply began. If a connection was made, the server may have worked on the request.

    The library's own message is left out: it holds whole URLs, with credentials.
    """
    where = f"{url.origin()} through the proxy {proxy.origin()}" if proxy else str(url.origin())
    causes = list(_causes(error))
    for cause in causes:
        if isinstance(cause, ssl.SSLCertVerificationError) and hasattr(cause, "verify_message"):
            return permanent(
                f"The certificate of {where} is not trusted ({cause.verify_message}).\n"
                "If your organisation signs its own, set SSL_CERT_FILE to its bundle."
            )
        if getattr(cause, "reason", None) in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE"):
            return permanent(f"{where} does not speak TLS. Should its URL begin with http://?")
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

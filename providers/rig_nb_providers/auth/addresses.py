"""Where a provider is: its base URL, from the catalogue, the environment or the caller."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from functools import cache
from hashlib import sha256
from ipaddress import ip_address
from typing import NamedTuple
from urllib.parse import unquote

from yarl import URL

from ..types.errors import InputError
from ..types.spec import ProviderSpec

SECRET_NAME = re.compile(
    r"key|token|secret|auth|passw|signature|cookie|credential|^(code|sig|pass)$", re.IGNORECASE
)

_URL_VARIABLES = {
    "azure": ("AZURE_OPENAI_ENDPOINT", "AZURE_ENDPOINT"),
    "bedrock": ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME",),
}
_OPERATION = re.compile(r"/(chat/completions|responses|messages|embeddings|api/chat)$")
_VERSION = re.compile(r"(?<!/)/(v1|v2|v1beta)$")
_LOCATION = re.compile(r"[a-z0-9-]+")


class Address(NamedTuple):
    """A base URL taken apart, so that only `root`, which holds no credential, is ever shown."""

    root: str
    login: tuple[str, str] | None = None
    query: tuple[str, ...] = ()  # "name=value", as typed

    @property
    def origin(self) -> str:
        return "/".join(self.root.split("/")[:3])

    def url(self, path: str) -> URL:
        """The URL of a percent-encoded path. The caller's query wins over the path's."""
        path, _, query = path.partition("?")
        given = {pair.partition("=")[0] for pair in self.query}
        pairs = [pair for pair in query.split("&") if pair and pair.partition("=")[0] not in given]
        # People give the URL with or without a version that the protocol also puts in its paths.
        root = _VERSION.sub("", self.root) if re.match(r"/(v\d\w*|api|upload|download)/", path) else self.root
        if path.startswith("/api/") and root.count("/") > 2:
            root = root.removesuffix("/api")
        return URL(f"{root}{path}?{'&'.join([*pairs, *self.query])}".removesuffix("?"), encoded=True)

    def secrets(self) -> list[str]:
        values = [pair.partition("=")[2] for pair in self.query if not pair.startswith("api-version=")]
        return [*values, *map(unquote, values), *([self.login[1] or self.login[0]] if self.login else [])]

    def label(self, headers: dict[str, str], shapes_answers: Callable[[str], bool]) -> str:
        """`root`, and a digest of those parts of the query and the headers whose names pass the test."""
        pairs = [*(pair.partition("=")[::2] for pair in self.query), *headers.items()]
        settings = sorted(pair for pair in pairs if shapes_answers(pair[0]))
        return f"{self.root}#{sha256(repr(settings).encode()).hexdigest()[:12]}" if settings else self.root


def parse(base_url: object, spec: ProviderSpec) -> Address:
    text = str(base_url).strip().strip("'\"")
    try:
        url = URL(text if "://" in text else f"http://{text}")
        # Without a scheme, only an address on this machine can be meant to travel unencrypted.
        usable = url.scheme in ("http", "https") and ("://" in text or is_loopback(url.host or ""))
    except ValueError:
        usable = False
    if not usable or not url.host or " " in url.host:
        raise InputError(
            f"The URL of {spec.name} must look like https://host/v1 or http://localhost:8000/v1."
        )
    path = _OPERATION.sub("", url.raw_path.rstrip("/"))
    if spec.auth == "azure":  # the portal shows a deployment's whole URL
        path = re.sub(r"/openai(/v1|/deployments/.*)?$", "", path)
    login = (url.user or "", url.password or "") if url.user or url.password else None
    return Address(f"{url.origin()}{path}", login, tuple(filter(None, url.raw_query_string.split("&"))))


def url_variable(spec: ProviderSpec) -> str:
    return _url_variables(spec.name)[0]


@cache
def _url_variables(provider: str) -> tuple[str, ...]:
    return f"{provider.upper().replace('-', '_')}_BASE_URL", *_URL_VARIABLES.get(provider, ())


def home_url(spec: ProviderSpec, protocol: str | None = None) -> str | None:
    """The URL that the provider's own key may go to, or None while the environment does not say."""
    if url := _setting(*_url_variables(spec.name)):
        return url
    if spec.name == "ollama" and (host := _setting("OLLAMA_HOST")):
        return _ollama_url(host)
    if spec.base_url:
        return spec.alternatives.get(protocol or "", spec.base_url)
    if spec.auth == "aws":
        return f"https://bedrock-runtime.{aws_region()}.amazonaws.com"
    if spec.auth == "google" and (project := _setting("GOOGLE_CLOUD_PROJECT")):
        location = _location(_setting("GOOGLE_CLOUD_LOCATION") or "global")
        hosts = {"global": "aiplatform", "us": "aiplatform.us.rep", "eu": "aiplatform.eu.rep"}
        host = hosts.get(location, f"{location}-aiplatform")
        return f"https://{host}.googleapis.com/v1/projects/{project}/locations/{location}"
    return None


def no_url(spec: ProviderSpec) -> str:
    variable = {"azure": "AZURE_OPENAI_ENDPOINT", "google": "GOOGLE_CLOUD_PROJECT"}.get(spec.auth)
    return (
        f"{spec.name} has no URL yet. Set {variable or url_variable(spec)}, or pass base_url= to rig.model."
    )


def aws_region() -> str:
    if region := _setting("AWS_REGION", "AWS_DEFAULT_REGION"):
        return _location(region)
    import configparser

    config = configparser.RawConfigParser(strict=False)
    path = os.path.expanduser(_setting("AWS_CONFIG_FILE") or "~/.aws/config")
    try:
        config.read(path, encoding="utf-8-sig")
    except configparser.Error, UnicodeError:
        raise InputError(f"{path} cannot be read for Bedrock's region. Mend it, or set AWS_REGION.") from None
    profile = _setting("AWS_PROFILE") or "default"
    section = "default" if profile == "default" and "default" in config else f"profile {profile}"
    return _location(config.get(section, "region", fallback="us-east-1"))


def is_loopback(host: str) -> bool:
    try:
        address = ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified


def is_self_hosted(base_url: str) -> bool:
    """Whether a URL is on this machine or its private network."""
    host = URL(base_url).host or ""
    try:
        return not ip_address(host).is_global
    except ValueError:
        return "." not in host or host.endswith((".localhost", ".local", ".internal"))


def is_handed_on(model_name: str) -> bool:
    """Whether Ollama hands the model's requests on to its own paid service."""
    return model_name.endswith((":cloud", "-cloud"))


def _setting(*variables: str) -> str | None:
    for name in variables:
        if value := os.environ.get(name, "").strip().strip("'\""):
            return value
    return None


def _location(name: str) -> str:
    if not _LOCATION.fullmatch(name.lower()):
        raise InputError(f"{name!r} is not a cloud region, such as us-east-1 or europe-west4.")
    return name.lower()


def _ollama_url(host: str) -> str:
    """OLLAMA_HOST is also the address that the server binds, and may lack a scheme, a host or a port."""
    host = re.sub(r"^(http://)?(0\.0\.0\.0|(?=:\d))", r"\g<1>127.0.0.1", host)
    if "://" in host:
        return host
    return f"http://{host}" if re.search(r":\d+(/|$)", host) else f"http://{host.rstrip('/')}:11434"

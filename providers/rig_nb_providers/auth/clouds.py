"""Bedrock and Vertex AI without a key: the credentials that botocore and google-auth find.

Both libraries may ask the network, so they are called only to make a request, and never on the event loop.
"""

from __future__ import annotations

import asyncio
import os
import re
from collections.abc import Callable
from typing import Any

from yarl import URL

from ..types.errors import ProviderError
from ..types.spec import ProviderSpec
from . import api_keys
from .addresses import aws_region
from .credentials import Headers, StoredKey
from .login import process_lock

type Signer = Callable[[str, URL, bytes | None], Headers]

_AWS_VARIABLES = (
    "AWS_ACCESS_KEY_ID",
    "AWS_PROFILE",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
)


def configured(spec: ProviderSpec) -> bool:
    """Whether variables or files point to cloud credentials for this provider. Nothing is opened or asked."""
    env = os.environ.get
    if spec.auth == "aws":
        path = env("AWS_SHARED_CREDENTIALS_FILE") or "~/.aws/credentials"
        return any(map(env, _AWS_VARIABLES)) or os.path.isfile(os.path.expanduser(path))
    if spec.auth == "google":
        folder = env("CLOUDSDK_CONFIG") or os.path.join(env("APPDATA") or "~/.config", "gcloud")
        path = env("GOOGLE_APPLICATION_CREDENTIALS") or f"{folder}/application_default_credentials.json"
        return os.path.isfile(os.path.expanduser(path))
    return False


def _aws_signer() -> Signer:
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.exceptions import NoCredentialsError
    from botocore.session import get_session

    credentials = get_session().get_credentials()
    if credentials is None:
        raise NoCredentialsError

    def sign(method: str, url: URL, body: bytes | None) -> Headers:
        named = re.search(r"bedrock-runtime(?:-fips)?\.([a-z]+(?:-[a-z]+)+-\d+)\.", url.host or "")
        request = AWSRequest(method, str(url), data=body)
        region = named[1] if named else aws_region()
        SigV4Auth(credentials.get_frozen_credentials(), "bedrock", region).add_auth(request)
        return {name.lower(): value for name, value in request.headers.items()}

    return sign


def _google_signer() -> Signer:
    import google.auth
    from google.auth.transport.requests import Request

    credentials: Any = google.auth.default(scopes=["https://www.googleapis.com/auth/cloud-platform"])[0]
    transport = Request()

    def sign(method: str, url: URL, body: bytes | None) -> Headers:
        headers: Headers = {}
        credentials.before_request(transport, method, str(url), headers)
        return headers

    return sign


# For each kind of authentication: how to sign, the extra that installs the library, and how people sign in.
CLOUDS = {
    "aws": (_aws_signer, "bedrock", "aws configure"),
    "google": (_google_signer, "vertex", "gcloud auth application-default login"),
}


class CloudCredentials(StoredKey):
    """A stored key if there is one, and otherwise the cloud's own credentials."""

    def current(self) -> Headers | None:
        if self._key or self.spec.name in api_keys.logins:
            return super().current() or None
        return None

    async def fetch(self, method: str, url: URL, body: bytes | None) -> Headers:
        return self.current() or await asyncio.to_thread(self._signed, method, url, body)

    def renew(self, refused: Headers | None = None) -> None:
        super().renew(refused)
        self.origin = self.origin or "the cloud's credentials"
        self._sign: Signer | None = None

    def _signed(self, method: str, url: URL, body: bytes | None) -> Headers:
        signer, extra, sign_in = CLOUDS[self.spec.auth]
        try:
            with process_lock():
                sign = self._sign = self._sign or signer()
                return sign(method, url, body)
        except ImportError:
            advice = f'to use cloud credentials, run `pip install "rig-nb[{extra}]"`'
        except Exception as error:  # the library's own errors, and those of the files and programs it uses
            advice = f"to use cloud credentials ({type(error).__name__}), run `{sign_in}`"
        self.renew()  # a key may have been set since
        if headers := self.current():
            return headers
        raise ProviderError(
            "missing_key", f"There is no key for {self.spec.name}. {self.remedy()}\nOr, {advice}."
        )

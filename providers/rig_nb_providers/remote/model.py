"""A model behind HTTP: a protocol, spoken to an endpoint."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import cached_property, partial
from time import monotonic
from typing import Any
from urllib.parse import urlsplit

from ..auth.addresses import is_handed_on, is_loopback
from ..profiles.families import protocol_for
from ..profiles.retired import successor_of
from ..protocols.base import Encoded, ErrorReply, Target
from ..transport.endpoint import Endpoint
from ..types.errors import ProviderError
from ..types.events import Retrying
from ..types.info import ModelInfo
from ..types.jsontext import MISSHAPEN, parse_json
from ..types.model import DEFAULT_OPTIONS, CallOptions, Model
from ..types.request import CompletionRequest
from ..types.response import CompletionResponse
from . import body_templates, preflight, replies, served
from .adaptation import Adaptations, digest, is_refusal
from .codec import Codec, own_cap
from .images import fit_images
from .learner import Learner, learners

_MOST_ADAPTATIONS = 8  # for one request
# How long a job's other requests wait to see whether the first is refused.
_TRIAL_SECONDS, _LOCAL_TRIAL_SECONDS = 1.0, 0.1
_SILENT_SECONDS = 10  # for which a server that says nothing of its models is not asked again


class RemoteModel(Model):
    """`like` is the known model that `name` stands for, if that is an alias.

    `protocol_given` says that the user chose the protocol. Without `stream`, answers always come whole.
    `make_sibling` makes another model from this one's endpoint, a name and a protocol.
    """

    awaits_admit = True
    _silent_until = 0.0

    def __init__(
        self,
        endpoint: Endpoint,
        name: str,
        protocol: str,
        info: ModelInfo,
        *,
        like: str | None = None,
        protocol_given: bool = False,
        stream: bool = True,
        make_sibling: Callable[[Endpoint, str, str], Model] | None = None,
    ) -> None:
        self.endpoint, self.provider, self.name, self.protocol = endpoint, endpoint.spec.name, name, protocol
        self.like, self._info, self._streams, self._make_sibling = like, info, stream, make_sibling
        self._protocol_given = protocol_given or protocol != self._usual_protocol
        self._codec = self._codec_on(protocol)

    def __reduce__(self) -> tuple[Any, ...]:
        """Only the endpoint knows how to leave its credentials out."""
        options: dict[str, Any] = {"protocol_given": self._protocol_given, "stream": self._streams}
        make = partial(type(self), like=self.like, make_sibling=self._make_sibling, **options)
        return make, (self.endpoint, self.name, self.protocol, self._info)

    @cached_property
    def id(self) -> str:
        return super().id

    @cached_property
    def info(self) -> ModelInfo:
        return self._info

    @cached_property
    def identity(self) -> str:
        protocol = "" if self.protocol == self._usual_protocol else self.protocol
        return f"{self.provider} {protocol} {self.endpoint.identity} {self.name} {self.like or ''}"

    @property
    def identity_v1(self) -> str:
        protocol = self.protocol
        if not self._protocol_given and self.provider in ("azure", "copilot", "perplexity"):
            codex = self.provider == "copilot" and "codex" in self.name
            protocol = "openai-responses" if codex else "openai-chat"
        return f"{self.provider} {protocol} {self.endpoint.base_url} {self.name} {self.like or ''}"

    @property
    def _usual_protocol(self) -> str:
        return protocol_for(self.endpoint.spec, self.like or self.name, self.endpoint.address.root)

    async def served(self) -> str | None:
        if not self._may_change or monotonic() < self._silent_until:
            return None
        if said := await served.ask(self.endpoint, self.name):
            self._learner.now_serves(said)
        elif said == "":
            self._silent_until = monotonic() + _SILENT_SECONDS
        return said or None

    @cached_property
    def _may_change(self) -> bool:
        return served.may_change(self.endpoint, self.name)

    @cached_property
    def is_remote(self) -> bool:
        here = is_loopback(urlsplit(self.endpoint.base_url).hostname or "")
        return not here or is_handed_on(self.name)

    def sibling(self, name: str) -> Model | None:
        return self._make_sibling(self.endpoint, name, self.protocol) if self._make_sibling else None

    def expect(self, concurrency: int) -> None:
        self.endpoint.pacer_for(self.name).expect(concurrency)

    async def responds(self) -> bool:
        return await self.endpoint.responds()

    def encode(self, request: CompletionRequest) -> Encoded:
        """What `complete` would send for an answer that is not streamed. Nothing is sent."""
        encoded, data = self._codec_for(request).encode(request, False, self._learner.adaptations)
        return replace(encoded, body=parse_json(data))

    def decode(self, reply: Any, request: CompletionRequest | None = None) -> CompletionResponse:
        """The response in a parsed reply to `encode(request)`. Raises `ProviderError` if it holds none."""
        codec, sent = self._codec, b""
        dropped: tuple[str, ...] = ()
        if request is not None:
            codec = self._codec_for(request)
            encoded, sent = codec.encode(request, False, self._learner.adaptations)
            dropped = tuple(encoded.dropped)
        try:
            codec.read(reply, out := codec.assembler(sent))
            return out.response(reply, None, dropped)
        except (ErrorReply, *MISSHAPEN) as fault:
            raise replies.error_of(fault, codec.target, 200, {}) from None

    def learn(self, error: ProviderError, request: CompletionRequest) -> bool:
        """Adapt to the refusal of `encode(request)`. True if the request is now encoded in another way."""
        codec, learner = self._codec_for(request), self._learner
        sent = codec.encode(request, False, learner.adaptations)
        if cure := self._cure(error, codec, request, False, learner.adaptations, sent):
            learner.adaptations = cure
        return cure is not None

    async def complete(
        self, request: CompletionRequest, options: CallOptions = DEFAULT_OPTIONS
    ) -> CompletionResponse:
        codec, learner, stream = self._codec_for(request), self._learner, options.streamed and self._streams
        if not (parts := body_templates.split(request)) and preflight.has_images(request):
            request = await self._with_images_fitted(request)
        trial = None
        if options.bulk:
            if learner.trial:
                await learner.wait()
            if request.output_schema is not learner.last_tried:
                learner.last_tried = schema = request.schema
                if (shape := schema.adapted(digest) if schema else "") not in learner.tried:
                    learner.tried.add(shape)
                    trial = learner.begin_trial(self._trial_seconds())
        adaptations, before, tries = learner.adaptations, None, 0
        try:
            while True:
                sent = codec.encode(request, stream, adaptations, parts)
                try:
                    return self._noted(await self._exchange(codec, sent, options))
                except ProviderError as error:
                    if error.category == "bad_answer" and error.partial:
                        # The server rejected the model's answer, and the caller judges it as it would any other.
                        return replace(error.partial, dropped=tuple(sent[0].dropped))
                    if error.category == "unknown_model":
                        self._name_successor(error)
                    if (tries := tries + 1) > _MOST_ADAPTATIONS or not is_refusal(error):
                        raise
                    if cure := self._cure(error, codec, request, stream, adaptations, sent):
                        before = before or learner.adaptations
                        adaptations, learner.adaptations = cure, replace(cure, cap=None)
                    else:
                        if before and error.category != "context_length":  # our changes were no cure
                            learner.adaptations = before
                        raise
                    if trial:
                        trial.deadline = monotonic() + _TRIAL_SECONDS
                    if options.on_event:
                        options.on_event(Retrying(error=error, delay=0))
        finally:
            if trial:
                learner.end_trial(trial)

    async def _with_images_fitted(self, request: CompletionRequest) -> CompletionRequest:
        unsure = self.provider == "ollama" and self._info.images is None
        if unsure and await served.drops_images(self.endpoint, self.name):
            raise preflight.cannot_see(self.id)
        return await fit_images(request, self.provider, self.like or self.name)

    def _exchange(
        self, codec: Codec, sent: tuple[Encoded, bytes], options: CallOptions
    ) -> Awaitable[CompletionResponse]:
        encoded, body = sent
        read = partial(replies.read, codec, encoded, body, options.on_event if options.streamed else None)
        return self.endpoint.exchange(
            "POST", encoded.path, body, read, headers=encoded.headers, options=options, model=self.name
        )

    def _noted(self, response: CompletionResponse) -> CompletionResponse:
        if response.refusal:  # it will be shown as an error
            response.refusal = self.endpoint.scrubbed(response.refusal)
        if response.finish_reason == "length" and "max_tokens" in response.dropped:
            self._learner.forget_limits()
        return response

    def _name_successor(self, error: ProviderError) -> None:
        if successor := successor_of(self.provider, self.name):
            error.args = (f"{error}\n{self.name} is retired, or soon will be. Its successor is {successor}.",)

    def _cure(
        self,
        error: ProviderError,
        codec: Codec,
        request: CompletionRequest,
        stream: bool,
        used: Adaptations,
        sent: tuple[Encoded, bytes],
    ) -> Adaptations | None:
        """The first change that alters what was refused: what others have learned since, or a new one."""
        encoded, body = sent
        known = replace(self._learner.adaptations, cap=used.cap)
        for cure in (known, *known.after(error, request, own_cap(request, encoded))):
            again, data = codec.encode(request, stream, cure)
            if (again.path, data) != (encoded.path, body):
                return cure
        return None

    def _trial_seconds(self) -> float:
        if self.endpoint.address.root == self.endpoint.spec.base_url and self._info.schema:
            return 0  # we know what this provider takes for this model
        return _TRIAL_SECONDS if self.is_remote else _LOCAL_TRIAL_SECONDS

    @cached_property
    def _learner(self) -> Learner:
        """It is shared by all models of one identity, unless a transport stands between us and the URL."""
        if self.endpoint.transport is not None:
            return Learner()
        return learners.setdefault(self.identity, Learner())

    def _codec_for(self, request: CompletionRequest) -> Codec:
        """OpenAI searches, and Azure reads a PDF, only on Responses. So we go there unless told otherwise."""
        if not self.endpoint.spec.completes:
            raise ProviderError("unsupported", f"{self.provider} offers only embeddings. Use rig.embed.")
        needs_responses = (
            request.search
            if self.provider == "openai"
            else self.provider == "azure" and preflight.has_pdf(request)
        )
        return self._responses_codec if needs_responses and not self._protocol_given else self._codec

    @cached_property
    def _responses_codec(self) -> Codec:
        return self._codec_on("openai-responses")

    def _codec_on(self, protocol: str) -> Codec:
        endpoint = self.endpoint
        target = Target(
            name=self.name,
            like=self.like,
            spec=endpoint.spec,
            base_url=endpoint.base_url,
            query=endpoint.address.query,
            protocol=protocol,
            info=self._info,
        )
        return Codec(target)

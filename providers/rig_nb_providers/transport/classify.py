"""Classifying a provider's error body: which category it has, and whether to retry.

Status alone misleads: a bad key is a 400 at Gemini, an empty account a 429 at OpenAI, and llama.cpp gives 500
for faults that no retry cures. So codes and words are read first, and the status decides the rest.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from ..types.advice import command
from ..types.errors import TRANSIENT, Category, ProviderError
from ..types.messages import Text, well_formed
from ..types.response import CompletionResponse
from . import error_body

_REQUEST_ID_HEADERS = ("x-request-id", "request-id", "x-amzn-requestid", "apim-request-id")
_SHOWN = 400
_READ = 2_000

# Patterns on an error's codes, in order, for the status that each stands for inside a 200.
_STATUS_OF_CODE = (
    (r"^[45]\d\d$", 0),
    (r"ratelimit|throttling|resourceexhausted|toomanyrequests", 429),
    (r"timeout|deadlineexceeded", 504),
    (r"authentication|unauthenticated|unauthorized", 401),
    (r"permission|accessdenied", 403),
    (r"image|dataresidency", 400),
    (r"notfound", 404),
    (r"^invalid|validation|badrequest|failedprecondition|toolarge|unsupported", 400),
)
_QUOTA_CODES = (
    r"insufficient(quota|balance)|billing|exceededcurrentquota|usagelimit|servicequota|budgetexceeded"
)
_QUOTA_WORDS = (
    r"insufficient[ _](balance|credits?|funds|quota)|credit balance|(more|any|available|out of) credits"
    r"|credits are depleted|spend(ing)? (limit|cap)|usage limit|(monthly|key|billing hard) limit"
    r"|calls / month|budget (has been |was |is |limit )?(exceeded|reached|exhausted)|exceededbudget"
    r"|(exceeded|over) (the |its |your )?(\w+ )?budget\b(?!_)"
)
# Groq checks the model's answer itself, and reports a bad one as a bad request.
_BAD_ANSWER_CODES = {"jsonvalidatefailed", "toolusefailed", "outputparsefailed"}
_CUT_ANSWER = r"max(imum)?[ _](completion[ _]|output[ _])?tokens (was |were )?reached"
_OVERLOAD = r"overloaded|(over|at|no|insufficient) capacity|high demand|server (is )?(too )?busy"
# A gateway's words for a server that had the request when the connection to it broke.
_LOST_UPSTREAM = r"connection termination|reset before headers(?!.*connect(ion)? (failure|refused))"
# A category, a pattern on the error's codes, and a pattern on its words. The first that fits wins.
_PATTERNS: tuple[tuple[Category, str, str], ...] = (
    (
        "context_length",
        r"contextlength|contextsize|contextwindow|requesttoolarge|stringabovemaxlength|maxtokensperrequest",
        r"(prompt|input|request) is too long|input .{0,40}too large to process"
        r"|too many (input |total )?tokens|reduce the length of the (messages|prompt)"
        r"|(exceed|maximum|(longer|greater|larger) than|overflow).{0,60}context[ _](length|size|window|limit)"
        r"|context (length|size|window).{0,40}exceed|maximum (prompt|input|model) length|max_model_len"
        r"|input token count.{0,40}exceeds|exceeded model token limit"
        r"|`inputs` tokens \+ `max_new_tokens`|max allowed tokens per submitted batch",
    ),
    (
        "bad_key",
        r"apikeyinvalid|invalidapikey|expiredtoken|unrecognizedclient|invalidsignature",
        r"(invalid|incorrect|wrong|missing|expired) (x-)?api[ _-]?(key|token)"
        r"|api[ _-]?key (is )?(not valid|invalid|expired)",
    ),
    (
        "refusal",
        r"contentfilter|contentpolicy|biopolicy|policyviolation|moderation|datainspectionfailed|\b1301\b",
        r"content (management|filtering) policy|content exists risk|(input|prompt) was flagged"
        r"|considered high risk|violates usage guidelines|unsafe or sensitive content",
    ),
    (
        "unknown_model",
        r"modelnotfound|invalidmodel|unknownmodel|deploymentnotfound|modeldecommissioned|modelnotsupported",
        r"\bmodel:? (\S+ )?(was |is )?(not found|does not exist|not exist)|not a valid model"
        r"|(invalid|unknown|no such) model\b|model identifier is invalid|supported api model names"
        r"|have access to (the )?model|on-demand throughput isn.t supported"
        r"|\bmodel \S+ is not supported\. supported models",
    ),
)
_PERMANENT_500S: tuple[tuple[Category, str], ...] = (
    (
        "bad_request",
        r"requires --|input is not supported|cannot use both|cannot make get request|does not support"
        r"|exception\.type_error|roles must alternate|jinja exception|failed to (parse|load) (grammar|image)"
        r"|schema conversion failed|invalid json schema|missing data required for image",
    ),
    ("unavailable", r"requires more system memory|unable to load model|error loading model"),
)
_OF_STATUS: dict[int, Category] = {
    401: "bad_key",
    402: "quota",
    403: "bad_key",
    404: "unknown_model",
    408: "timeout",
    409: "unavailable",
    410: "unknown_model",
    413: "context_length",
    424: "unavailable",  # Bedrock: the model itself failed
    425: "unavailable",
    498: "unavailable",  # Groq: no spare capacity
    501: "unsupported",
    504: "timeout",
    524: "timeout",  # Cloudflare
}
_ADVICE: dict[Category, str] = {
    "bad_key": "Check the key, or give another with {login}.",
    "quota": "Add credit or raise the limit at {provider}, wait for it to reset, or use another provider.",
    "rate_limit": "Wait a little, or send fewer requests at once.",
    "context_length": "Shorten the input, lower max_tokens, or choose a model that takes more.",
    "unknown_model": "Check the model's name ({models} lists them) and the URL.",
    "refusal": "Reword the request, or choose another model.",
    "unavailable": "Try again later, or choose another model.",
    "timeout": "Try again, or ask for less at once.",
}


def classify(provider: str, status: int, payload: Any, headers: Mapping[str, str]) -> ProviderError:
    """`payload` is the parsed body or stream event, or its text when it is not JSON."""
    message = well_formed(error_body.message_of(payload))
    words = " ".join(f"{message} {error_body.details_of(payload, message)}".split())
    codes = error_body.codes_of(payload, headers)
    delay = error_body.delay_of(payload, message, headers)
    category: Category
    meant = status if status >= 300 else _status_meant(codes)
    rejected_answer = None
    if 300 <= status < 400:
        target = re.sub(r"(?<=//)[^/]*@|[?#].*", "", headers.get("location", "another URL")[:_READ])
        category, retryable = "unavailable", False
        advice = (
            f"It points to {_shortened(target)}. Redirects are not followed: correct the URL, or sign in."
        )
    elif status == 407 or (status in (403, 405) and error_body.is_page(payload)):
        category, retryable = "unavailable", False
        advice = "A proxy or firewall seems to be in the way. Check the URL, HTTPS_PROXY and NO_PROXY."
    elif _BAD_ANSWER_CODES.intersection(codes):
        category, retryable, advice = "bad_answer", False, "Ask again, or choose another model."
        rejected_answer = _rejected_answer(payload, codes, message)
    else:
        category, retryable = _category(meant, " ".join(codes), words[:_READ].lower(), delay)
        advice = _ADVICE.get(category, "").format(
            provider=provider, login=command("login", provider), models=command("models", provider)
        )
        if "anthropic-workspace-id" in words:
            category, retryable = "bad_key", False
    overloaded = (
        retryable
        and category == "unavailable"
        and (meant in (498, 529) or bool(re.search(_OVERLOAD, f"{codes} {words[:_READ]}".lower())))
    )
    verb = f"answered {status}" if status >= 300 else "reported an error"
    return ProviderError(
        category,
        f"{provider} {verb}: {_shortened(words) or 'no reason given'}\n{advice}".rstrip(),
        status=status,
        provider_message=message,
        retry_after=delay,
        provider_request_id=request_id_of(headers),
        retryable=retryable and headers.get("x-should-retry") != "false",
        may_be_billed=_may_be_billed(
            category, 529 if overloaded and status < 300 else meant, words[:_READ].lower()
        ),
        overloaded=overloaded,
        partial=rejected_answer,
    )


def request_id_of(headers: Mapping[str, str]) -> str | None:
    return next(filter(None, map(headers.get, _REQUEST_ID_HEADERS)), None)


def _may_be_billed(category: Category, status: int, words: str) -> bool:
    """A server bills nothing for a request that it turns away, but it may fail after the model has worked."""
    if category == "unavailable":
        if status == 503:
            return re.search(_LOST_UPSTREAM, words) is not None
        return status == 424 or (status >= 500 and status != 529)
    return category in ("timeout", "refusal", "bad_answer")  # Azure, for one, bills a prompt that it filters


def _rejected_answer(payload: Any, codes: list[str], message: str) -> CompletionResponse:
    """The answer as a server that did not check it would have sent it. A bad tool call leaves it empty."""
    text = error_body.failed_generation(payload)
    if re.search(_CUT_ANSWER, f"{message[:_READ]} {text[:100]}", re.IGNORECASE):
        return CompletionResponse(finish_reason="length")
    is_json = "jsonvalidatefailed" in codes and text.strip()
    return CompletionResponse(content=(Text(well_formed(text)),) if is_json else ())


def _status_meant(codes: list[str]) -> int:
    for pattern, status in _STATUS_OF_CODE:
        for code in codes:
            if re.search(pattern, code):
                return status or int(code)
    return 500


def _category(status: int, codes: str, words: str, delay: float | None) -> tuple[Category, bool]:
    """The category, and whether another attempt may succeed."""
    if re.search(_QUOTA_CODES, codes) or re.search(_QUOTA_WORDS, words):
        return "quota", False
    if status == 429:
        category = _category_of_429(codes, words, delay)
        return category, category in TRANSIENT
    for category, code_pattern, word_pattern in _PATTERNS:
        if status not in (401, 402) and (re.search(code_pattern, codes) or re.search(word_pattern, words)):
            return category, False
    if status == 500:
        for category, pattern in _PERMANENT_500S:
            if re.search(pattern, words):
                return category, False
    if status == 404 and "that support" in words:  # OpenRouter has the model, but not with this feature
        return "unsupported", False
    category = _OF_STATUS.get(status, "unavailable" if status >= 500 else "bad_request")
    return category, category in TRANSIENT


def _category_of_429(codes: str, words: str, delay: float | None) -> Category:
    """Tell a 429 that passes within minutes from one that does not."""
    if words.startswith("request too large"):  # one request is more than a whole minute's allowance
        return "context_length"
    if "resourceexhausted" in codes:  # Google speaks of quota and billing for every limit
        return "quota" if "perday" in codes or re.search(r"limit: 0\b|per day", words) else "rate_limit"
    # Some daily limits are a moving window, which soon has room again.
    daily = re.search(r"per[ -]day|daily", words) and (delay is None or delay > 60)
    return "quota" if daily or "exceeded your current quota" in words else "rate_limit"


def _shortened(text: str) -> str:
    """Printable, and cut between words: half of an echoed key could not be recognised and hidden."""
    if len(text) > _SHOWN:
        text = re.sub(r"[^\s\"',]*$", "", text[:_SHOWN]) + "…"
    return "".join(filter(str.isprintable, text))

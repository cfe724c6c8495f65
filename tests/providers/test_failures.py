import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rig_nb_providers.transport.classify import classify


def error(message, **more):
    return {"error": {"message": message, **more}}


def gemini_429(quota):
    details = [{"violations": [{"quotaId": quota}]}, {"retryDelay": "37s"}]
    words = "You exceeded your current quota, please check your plan and billing details."
    return error(words, code=429, status="RESOURCE_EXHAUSTED", details=details)


PASSING = [
    ("rate_limit", 429, error("Rate limit reached. Add a payment method at /account/billing.")),
    ("rate_limit", 429, gemini_429("GenerateRequestsPerMinutePerProjectPerModel")),
    ("rate_limit", 429, {"message": "Too many tokens, please wait before trying again."}),
    ("rate_limit", 429, error("Limit reached on tokens per day (TPD). Please try again in 4.2s.")),
    (
        "rate_limit",
        429,
        error("This would exceed the rate limit. Reduce the prompt length or maximum tokens."),
    ),
    ("rate_limit", 200, {"type": "error", **error("Slow down", type="rate_limit_error")}),
    ("rate_limit", 200, error("Provider returned error", code=429)),
    ("rate_limit", 200, {"throttlingException": {"message": "Too many requests"}}),
    ("rate_limit", 200, {"type": "response.failed", "response": error("Wait", code="rate_limit_exceeded")}),
    ("unavailable", 200, error("Overloaded", type="overloaded_error")),
    ("unavailable", 200, {"error": "llama runner process has terminated"}),
    ("unavailable", 200, {"__type": "modelStreamErrorException", "message": "Try again"}),
    ("unavailable", 529, error("Overloaded")),
    ("unavailable", 503, error("Loading model")),
    ("unavailable", 502, "<html><head><title>502 Bad Gateway</title></head></html>"),
    ("unavailable", 500, ""),
    ("timeout", 408, {"message": "Model has timed out"}),
    ("timeout", 504, [error("Deadline exceeded", status="DEADLINE_EXCEEDED")]),
]
LASTING = [
    ("refusal", 200, {"type": "response.failed", "response": error("No", code="bio_policy")}),
    ("bad_request", 200, {"type": "response.failed", "response": error("No", code="image_file_not_found")}),
    ("bad_request", 200, {"type": "response.failed", "response": error("No", code="image_too_small")}),
    ("quota", 429, error("You exceeded your current quota", code="insufficient_quota")),
    ("quota", 429, gemini_429("GenerateRequestsPerDayPerProjectPerModel-FreeTier")),
    ("quota", 429, error("Rate limit exceeded: free-models-per-day")),
    ("quota", 400, error("Your credit balance is too low to access the API", type="invalid_request_error")),
    ("quota", 402, error("Payment needed")),
    ("quota", 403, {"error": "Your team has used all available credits"}),
    ("quota", 200, {"type": "error", "code": "insufficient_quota", "message": "No"}),
    ("context_length", 400, error("Too much", code="context_length_exceeded")),
    ("context_length", 400, error("prompt is too long: 210000 tokens > 200000 maximum")),
    ("context_length", 400, error("This model's maximum context length is 4096 tokens.")),
    (
        "context_length",
        400,
        error("The input token count (9) exceeds the maximum number of tokens allowed (8)."),
    ),
    ("context_length", 400, {"message": "Input is too long for requested model."}),
    ("context_length", 400, {"error": "the input length exceeds the context length"}),
    ("context_length", 400, error("Provider returned error", metadata={"raw": "prompt is too long"})),
    (
        "context_length",
        429,
        error("Request too large for gpt-4o on tokens per min (TPM): Limit 3, Requested 4"),
    ),
    ("context_length", 413, "<html><title>413 Request Entity Too Large</title></html>"),
    ("bad_key", 403, {"Message": "The security token included in the request is expired"}),
    ("bad_key", 200, error("No", type="authentication_error")),
    ("unknown_model", 404, error("No such deployment", code="DeploymentNotFound")),
    ("unknown_model", 404, {"error": "model 'qwen9' not found"}),
    ("unknown_model", 403, error("Project p does not have access to model m", code="model_not_found")),
    ("unknown_model", 400, {"message": "The provided model identifier is invalid."}),
    ("refusal", 400, error("Filtered", code="content_filter")),
    ("refusal", 403, error("m requires moderation. Your input was flagged for violence")),
    ("unsupported", 404, error("No endpoints found that support tool use")),
    ("bad_request", 400, error("max_tokens: 9000 > 8192, the maximum allowed number of output tokens")),
    ("bad_request", 400, error("Unsupported parameter: 'temperature' is not supported with this model.")),
    ("bad_request", 200, {"validationException": {"message": "Malformed input"}}),
    ("bad_request", 500, error("tools param requires --jinja flag")),
    ("unavailable", 500, {"error": "model requires more system memory (9 GiB) than is available"}),
    ("unavailable", 403, "<!DOCTYPE html><title>Blocked by policy</title>"),
    ("unavailable", 308, ""),
]


@pytest.mark.parametrize(("category", "status", "payload"), PASSING + LASTING)
def test_categories(category, status, payload):
    failure = classify("acme", status, payload, {})
    assert (failure.category, failure.status) == (category, status)
    assert failure.retryable is ((category, status, payload) in PASSING)


def test_headers_have_their_say():
    headers = {"x-amzn-errortype": "ServiceQuotaExceededException:http://x/", "x-amzn-requestid": "r1"}
    failure = classify("bedrock", 400, {"message": "No"}, headers)
    assert (failure.category, failure.provider_request_id) == ("quota", "r1")
    assert not classify("openai", 500, "", {"x-should-retry": "false"}).retryable
    moved = str(classify("acme", 302, "", {"location": "https://me:pw@sso.test/in?ticket=abc"}))
    assert "https://sso.test/in." in moved


@pytest.mark.parametrize(
    ("payload", "message"),
    [
        ([error("In a list")], "In a list"),
        ({"detail": [{"loc": ["body", "model"], "msg": "Field required"}]}, "body.model: Field required"),
        ({"message": {"detail": [{"loc": ["body", "x"], "msg": "Extra"}]}}, "body.x: Extra"),
        ({"errors": [{"message": "One"}, {"message": "Two"}]}, "One; Two"),
        ({"type": "response.failed", "response": {"instructions": "Hi", **error("Failed")}}, "Failed"),
        ("<html><body><h1>Access &amp; denied</h1><p>Call IT</p></body></html>", "Access & denied"),
        ("upstream connect error\n", "upstream connect error"),
        ({"odd": 1}, "{'odd': 1}"),
    ],
)
def test_the_providers_words_are_found(payload, message):
    assert classify("acme", 400, payload, {}).provider_message == message


@pytest.mark.parametrize(
    ("headers", "payload", "seconds"),
    [
        ({"retry-after": "7"}, "", 7),
        ({"retry-after": "0.5"}, "", 0.5),
        ({"retry-after": "1", "retry-after-ms": "250"}, "", 0.25),
        ({"retry-after": "Fri, 01 Jan 2027 00:00:30 GMT", "date": "Fri, 01 Jan 2027 00:00:00 GMT"}, "", 30),
        ({"retry-after": "Thu, 01 Jan 2015 00:00:30 GMT"}, "", 0),
        ({}, gemini_429("PerMinute"), 37),
        ({}, error("Please try again in 1m2.5s. Visit the docs"), 62.5),
        ({}, error("Please try again in 120ms."), 0.12),
        ({}, error("Please retry after 6 seconds."), 6),
        ({"retry-after": "nan"}, "", None),
        ({"retry-after": "-3"}, "", None),
        ({"retry-after": "soon"}, "", None),
    ],
)
def test_the_servers_delay(headers, payload, seconds):
    assert classify("acme", 429, payload, headers).retry_after == pytest.approx(seconds)


NAMES = st.sampled_from(["error", "message", "code", "detail", "msg", "loc", "response", "retryDelay", "raw"])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3),
)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.integers(200, 599), JSON, st.text())
def test_any_complaint_gives_two_short_lines_at_most(status, payload, delay):
    lines = str(classify("acme", status, payload, {"retry-after": delay})).split("\n")
    assert len(lines) <= 2 and all(line.isprintable() and len(line) < 450 for line in lines)


@pytest.mark.parametrize(
    ("category", "status", "payload"),
    [
        ("quota", 400, error("Budget has been exceeded! Current cost: 10.2, Max budget: 10.0", code="400")),
        ("quota", 400, error("ExceededBudget: User=a over budget. Spend=3", type="auth_error")),
        ("quota", 429, error("No more", type="budget_exceeded")),
        ("quota", 429, error("No more", code="subscription_sharing_usage_limit_exceeded")),
        ("bad_request", 400, error("max_tokens must be greater than thinking.budget_tokens")),
        (
            "unknown_model",
            400,
            {"detail": "Model voyage-9 is not supported. Supported models are ['voyage-4']."},
        ),
        (
            "refusal",
            400,
            {"error": {"code": "1301", "message": "系统检测到输入或生成内容可能包含不安全或敏感内容"}},
        ),
        ("bad_key", 400, error("anthropic-workspace-id is required for this key")),
    ],
)
def test_failures_that_look_like_bad_requests(category, status, payload):
    failure = classify("acme", status, payload, {})
    assert (failure.category, failure.retryable) == (category, False)


@pytest.mark.parametrize("status", [200, 400])
@pytest.mark.parametrize(
    ("code", "generation", "text", "finish"),
    [
        (
            "json_validate_failed",
            "max completion tokens reached before generating a valid document",
            "",
            "length",
        ),
        ("json_validate_failed", '{"n": "rate limit, no credits"', '{"n": "rate limit, no credits"', "stop"),
        ("json_validate_failed", "", "", "stop"),
        ("tool_use_failed", "<function=add>{1}</function>", "", "stop"),
    ],
)
def test_an_answer_that_the_server_rejected_is_handed_on(status, code, generation, text, finish):
    failure = classify("groq", status, error("Failed", code=code, failed_generation=generation), {})
    assert (failure.category, failure.retryable, failure.may_be_billed) == ("bad_answer", False, True)
    assert (failure.partial.text, failure.partial.finish_reason) == (text, finish)


@pytest.mark.parametrize(
    ("status", "payload", "billed", "overloaded"),
    [
        *((status, "", False, False) for status in (308, 400, 401, 404, 413, 429, 503)),
        *((status, "", True, False) for status in (500, 502, 504, 524)),
        (529, "", False, True),
        (503, error("The model is overloaded. Please try again later."), False, True),
        (
            503,
            "disconnect/reset before headers. reset reason: connection termination",
            True,
            False,
        ),
        (200, error("Overloaded", type="overloaded_error"), False, True),
        (200, error("The server had an error", type="server_error"), True, False),
    ],
)
def test_what_may_be_billed(status, payload, billed, overloaded):
    failure = classify("acme", status, payload, {})
    assert (failure.may_be_billed, failure.overloaded) == (billed, overloaded)

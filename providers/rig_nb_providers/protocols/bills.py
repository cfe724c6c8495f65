"""What a reply says of its bill, besides the counts of tokens."""

from __future__ import annotations

from typing import Any

from ..types.messages import Json
from .values import amount_in, count_in, listed, object_in

_USUAL_TIERS = frozenset({"", "auto", "default", "standard", "unspecified", "traffic_type_unspecified"})
_PLAIN_USAGE = {"total_tokens"} | {
    f"{side}_tokens{more}"
    for side in ("prompt", "completion", "input", "output")
    for more in ("", "_details")
}
_PLAIN_DETAILS = {
    f"{kind}_tokens"
    for kind in ("audio", "cached", "cache_write", "reasoning", "accepted_prediction", "rejected_prediction")
}
_DOLLARS_A_TICK = 1e-10


def tier(word: Any) -> Json:
    """The service tier, unless it is the usual one. Vertex AI writes flex as ON_DEMAND_FLEX."""
    if not word or word == "default":
        return {}
    name = word.lower().removeprefix("on_demand").lstrip("_") if isinstance(word, str) else ""
    return {} if name in _USUAL_TIERS or not name.isascii() else {"service_tier": name}


def of_openai(reply: Json, usage: Json, inputs: Json, outputs: Json) -> Json:
    """`inputs` and `outputs` are the details of the usage's counts."""
    if (
        usage.keys() <= _PLAIN_USAGE
        and inputs.keys() <= _PLAIN_DETAILS
        and outputs.keys() <= _PLAIN_DETAILS
        and not (inputs.get("audio_tokens") or outputs.get("audio_tokens") or "cost" in reply)
        and not _web_searches(reply)
    ):
        return {}  # as for nearly every row of a job
    found = _counts(
        input_audio_tokens=inputs.get("audio_tokens"),
        input_image_tokens=inputs.get("image_tokens"),
        input_video_tokens=inputs.get("video_tokens"),
        output_audio_tokens=outputs.get("audio_tokens"),
        output_image_tokens=outputs.get("image_tokens"),
        cache_read_audio_tokens=object_in(inputs.get("cached_tokens_details")).get("audio_tokens"),
    )
    found |= tier(usage.get("service_tier")) | _stated_cost(usage)
    if dollars := amount_in(object_in(reply.get("cost")).get("usd")):  # Venice
        found["stated_cost"] = dollars
    calls = object_in(usage.get("tool_calls_details"))  # Perplexity
    return found | _counts(
        searches=_web_searches(reply)
        or object_in(calls.get("search_web") or calls.get("web_search")).get("invocation")
        or _server_searches(usage)
    )


def of_anthropic(usage: Json) -> Json:
    hour = object_in(usage.get("cache_creation")).get("ephemeral_1h_input_tokens")
    counts = _counts(cache_write_1h_tokens=hour, searches=_server_searches(usage))
    return counts | tier(usage.get("service_tier")) | tier(usage.get("speed")) | _stated_cost(usage)


def of_gemini(usage: Json) -> Json:
    inputs, outputs, cached = (
        {item.get("modality"): item.get("tokenCount") for item in listed(usage.get(name))}
        for name in ("promptTokensDetails", "candidatesTokensDetails", "cacheTokensDetails")
    )
    return tier(usage.get("serviceTier") or usage.get("trafficType")) | _counts(
        input_audio_tokens=inputs.get("AUDIO"),
        input_image_tokens=inputs.get("IMAGE"),
        input_video_tokens=inputs.get("VIDEO"),
        output_audio_tokens=outputs.get("AUDIO"),
        output_image_tokens=outputs.get("IMAGE"),
        cache_read_audio_tokens=cached.get("AUDIO"),
    )


def of_bedrock(end: Json) -> Json:
    writes = listed(object_in(end.get("usage")).get("cacheDetails"))
    hour = sum(count_in(item.get("inputTokens")) for item in writes if item.get("ttl") == "1h")
    return _counts(cache_write_1h_tokens=hour) | tier(object_in(end.get("serviceTier")).get("type"))


def _counts(**counts: Any) -> Json:
    return {name: count for name, value in counts.items() if value and (count := count_in(value))}


def _web_searches(reply: Json) -> Any:
    return "tool_usage" in reply and object_in(object_in(reply["tool_usage"]).get("web_search")).get(
        "num_requests"
    )


def _server_searches(usage: Json) -> Any:
    tools = usage.get("server_tool_use") or usage.get("server_tool_use_details")
    return object_in(tools).get("web_search_requests")


def _stated_cost(usage: Json) -> Json:
    cost = usage.get("cost")
    if (dollars := amount_in(cost.get("total_cost") if isinstance(cost, dict) else cost)) is None:
        ticks = amount_in(usage.get("cost_in_usd_ticks"))  # xAI
        return {"stated_cost": ticks * _DOLLARS_A_TICK} if ticks else {}
    if usage.get("is_byok"):
        # With the user's own key at the maker, OpenRouter's cost is only its fee.
        upstream = amount_in(object_in(usage.get("cost_details")).get("upstream_inference_cost"))
        dollars = dollars + upstream if upstream else 0
    # A server that writes unused fields as zero has stated nothing, and a free model's price is known anyway.
    return {"stated_cost": dollars} if dollars else {}

"""Where Perplexity's Agent API departs from OpenAI's Responses."""

from __future__ import annotations

from ..profiles.families import at_perplexity
from ..types.messages import Json

PATH = "/v1/responses"


def respell(body: Json) -> None:
    name = at_perplexity(body.pop("model"))
    body["preset" if name.startswith("preset/") else "model"] = name.removeprefix("preset/")
    body.pop("include", None)
    body.get("reasoning", {}).pop("summary", None)
    if "max_tool_calls" in body:
        body["max_steps"] = body.pop("max_tool_calls")
    if "text" in body:
        named = body.pop("text")["format"]
        schema = {key: value for key, value in named.items() if key != "type"}
        body["response_format"] = {"type": "json_schema", "json_schema": schema}

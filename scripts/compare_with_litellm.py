"""List where the catalogue and litellm's model map disagree, to find facts that have aged.

    python scripts/compare_with_litellm.py [model_prices_and_context_window.json] [--provider NAME]

Without a path, the map of an installed litellm is read; litellm is not imported and nothing is sent.
Either side may be the wrong one, so check each line against the provider's own pages. The exit status is 1
if a default model is retired, or will be within 60 days.
"""

import argparse
import json
import math
import sys
from collections.abc import Iterator
from datetime import date, timedelta
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from rig_nb_providers import registry
from rig_nb_providers.catalog.facts import listed_names
from rig_nb_providers.catalog.providers import CATALOGUE
from rig_nb_providers.types.info import ModelInfo
from rig_nb_providers.types.response import Usage

PREFIXES = {
    "copilot": "github_copilot",
    "fireworks": "fireworks_ai",
    "together": "together_ai",
    "vercel": "vercel_ai_gateway",
    "vertexai": "vertex_ai",
}
CAPABILITIES = {
    "images": "supports_vision",
    "tools": "supports_function_calling",
    "reasoning": "supports_reasoning",
    "schema": "supports_response_schema",
}
NOTICE = timedelta(days=60)


def entry_for(theirs: dict[str, Any], provider: str, name: str) -> dict[str, Any] | None:
    """litellm lists some providers' models under their bare names."""
    prefix = PREFIXES.get(provider, provider)
    bare = theirs.get(name, {})
    return theirs.get(f"{prefix}/{name}") or (
        bare if bare.get("litellm_provider", "").startswith(prefix) else None
    )


def differences(info: ModelInfo, entry: dict[str, Any]) -> Iterator[str]:
    """Only a limit of ours that is too low refuses good requests, and a capability matters when we deny it."""
    for ours, name in (("context_tokens", "max_input_tokens"), ("output_tokens", "max_output_tokens")):
        if (limit := getattr(info, ours)) and limit < 0.95 * entry.get(name, 0):
            yield f"{ours} {limit:,}, litellm {entry[name]:,}"
    for ours, name in CAPABILITIES.items():
        if getattr(info, ours) is False and entry.get(name):
            yield f"{ours} False, litellm True"
    for name, usage in (("input", Usage(1, 0)), ("output", Usage(0, 1))):
        theirs = entry.get(f"{name}_cost_per_token", 0) * 1e6
        ours = info.prices and (info.prices.cost(usage) - info.prices.cost(Usage())) * 1e6
        if theirs and (ours is None or not math.isclose(ours, theirs, rel_tol=0.02)):
            yield f"{name} price {'unknown' if ours is None else f'${ours:g}'}, litellm ${theirs:g}"


def compare(theirs: dict[str, Any], only: str | None, today: date) -> tuple[list[str], list[str]]:
    """The disagreements, and those default models that must be replaced."""
    lines, retiring = [], []
    for spec in CATALOGUE:
        if only not in (None, spec.name):
            continue
        for name in dict.fromkeys(filter(None, [spec.default_model, *listed_names(spec.name)])):
            if (entry := entry_for(theirs, spec.name, name)) and entry.get("mode") in ("chat", "responses"):
                model = f"{spec.name}/{name}"
                lines += [f"{model}: {each}" for each in differences(registry.model(model).info, entry)]
                ends = entry.get("deprecation_date")
                if name == spec.default_model and ends and date.fromisoformat(ends) < today + NOTICE:
                    retiring.append(f"{model}: a default model, which retires on {ends}")
    return lines, retiring


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("map", nargs="?", type=Path)
    parser.add_argument("--provider")
    arguments = parser.parse_args()
    if (path := arguments.map) is None:
        if not (package := find_spec("litellm")) or not package.origin:
            parser.error("Give the path of litellm's map, or install litellm.")
        path = Path(package.origin).with_name("model_prices_and_context_window_backup.json")
    lines, retiring = compare(json.loads(path.read_bytes()), arguments.provider, date.today())
    print("\n".join([*lines, *retiring]) or "They agree.")
    return bool(retiring)


if __name__ == "__main__":
    sys.exit(main())

"""Write the table of providers in docs/providers.md from the catalogue: python scripts/provider_table.py"""

import re
from pathlib import Path

from rig_nb_providers.catalog.providers import CATALOGUE
from rig_nb_providers.types.spec import ProviderSpec

PAGE = Path(__file__).parent.parent / "docs" / "providers.md"
COLUMNS = ("Provider", "Protocols", "Key", "Default model", "Offers", "Checked against")
CHECKED = {"recordings": "recordings", "server": "a real server", "docs": "its docs only"}


def cells(spec: ProviderSpec) -> list[str]:
    offers = {
        "completion": spec.completes,
        "embeddings": spec.embed_batch,
        "listing": spec.lists_models,
        "search": spec.searches_on,
    }
    variables = " or ".join(f"`{name}`" for name in spec.key_env)
    return [
        f"`{spec.name}`",
        ", ".join([spec.protocol, *spec.alternatives]),
        f"{variables} (optional)" if variables and not spec.needs_key else variables,
        f"`{spec.default_model}`" if spec.default_model else "",
        ", ".join(name for name, offered in offers.items() if offered),
        ", ".join(CHECKED[source] for source in spec.checked),
    ]


def with_table(page: str) -> str:
    rows = [COLUMNS, ["---"] * len(COLUMNS), *map(cells, CATALOGUE)]
    table = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    return re.sub(r"^\| Provider \| Protocols .*\n(\|.*\n)*", lambda _: table, page, flags=re.MULTILINE)


if __name__ == "__main__":
    PAGE.write_text(with_table(PAGE.read_text(encoding="utf-8")), encoding="utf-8", newline="\n")

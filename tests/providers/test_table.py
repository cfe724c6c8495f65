import runpy
from pathlib import Path

from rig_nb_providers.catalog.providers import CATALOGUE


def test_the_table_of_providers_is_current():
    script = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "provider_table.py"))
    page = script["PAGE"].read_text(encoding="utf-8")
    assert all(f"\n| `{spec.name}` |" in page for spec in CATALOGUE)
    assert page == script["with_table"](page), "Run python scripts/provider_table.py"

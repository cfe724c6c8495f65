import subprocess
import sys
from datetime import UTC, datetime

import genai_prices
import pytest
from genai_prices.data_snapshot import get_snapshot
from support.endpoints import HI

from rig_nb_providers.catalog import facts, price_list
from rig_nb_providers.registry import model
from rig_nb_providers.remote import preflight
from rig_nb_providers.types import info
from rig_nb_providers.types.errors import InputError, ProviderError
from rig_nb_providers.types.info import FREE, ModelInfo, Prices
from rig_nb_providers.types.messages import Image, Message, ToolResult
from rig_nb_providers.types.request import CompletionRequest, ToolDefinition
from rig_nb_providers.types.response import Usage

SELLERS = [seller for seller in get_snapshot().providers if seller.id in facts._SELLERS.values()]
USAGES = [Usage(1_000, 300, 200, 100, 50), Usage(200_000, 10), Usage(600_000, 9_000, 250_000, 0, 4_000)]


@pytest.mark.parametrize("seller", SELLERS, ids=lambda seller: seller.id)
def test_costs_agree_with_genai_prices(monkeypatch, seller):
    monkeypatch.setattr(price_list, "time", lambda: datetime(2025, 1, 1, tzinfo=UTC).timestamp())
    moments = [
        datetime(2025, 2, 1, 3, tzinfo=UTC),
        datetime(2027, 1, 1, 7, tzinfo=UTC),
        datetime(2027, 1, 1, 20, tzinfo=UTC),
    ]
    compared = 0
    for name in price_list.names(seller.id)[:: 12 if seller.id == "openrouter" else 1]:
        if prices := price_list.look_up(seller.id, name).prices:
            for moment in moments if prices.periods else moments[:1]:
                monkeypatch.setattr(info, "time", moment.timestamp)
                for usage in USAGES:
                    assert prices.cost(usage) == pytest.approx(reference(usage, name, seller.id, moment)), (
                        name
                    )
                    assert prices.most(usage.input_tokens, usage.output_tokens) >= prices.cost(usage) - 1e-12
                    compared += 1
    assert compared


def reference(usage, name, seller, moment):
    counts = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        output_reasoning_tokens=usage.reasoning_tokens,
    )
    return float(
        genai_prices.calc_price(counts, name, provider_id=seller, genai_request_timestamp=moment).total_price
    )


@pytest.mark.parametrize(
    ("name", "seller"),
    [
        ("openai/gpt-4o-mini-2024-07-18", "openai"),
        ("openai/gpt-5.2-20251211", "openai"),
        ("azure/gpt-4o", "azure"),
        ("vertexai/claude-sonnet-4-5@20250929", "google"),
        ("bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0", "aws"),
        ("deepseek/deepseek-v4-pro", "deepseek"),
    ],
)
def test_other_spellings_find_their_price(name, seller):
    m = model(name)
    assert m.info.cost(USAGES[0]) == pytest.approx(reference(USAGES[0], m.name, seller, datetime.now(UTC)))


def price_and_heavy_imports(cache):
    code = (
        "import sys, pathlib, platformdirs\n"
        "platformdirs.user_cache_path = lambda *_, **__: pathlib.Path(sys.argv[1])\n"
        "from rig_nb_providers.registry import model\n"
        "assert model('huggingface/a:unlisted').info.prices is None\n"
        "print(model('gpt-4o').info.prices.input, *{'pydantic', 'httpx', 'genai_prices'} & set(sys.modules))"
    )
    return subprocess.check_output([sys.executable, "-c", code, cache], text=True).split()


def test_a_price_is_found_without_heavy_imports(tmp_path):
    assert "genai_prices" in price_and_heavy_imports(tmp_path)
    assert price_and_heavy_imports(tmp_path) == ["2.5"]
    (copy,) = tmp_path.glob(f"prices/{genai_prices.__version__}-*/openai.json")
    copy.write_bytes(copy.read_bytes()[:100])
    assert price_and_heavy_imports(tmp_path)[0] == "2.5"
    assert price_and_heavy_imports(tmp_path) == ["2.5"]


def test_a_price_is_found_where_no_copy_can_be_kept(tmp_path):
    (tmp_path / "file").touch()
    assert price_and_heavy_imports(tmp_path / "file")[0] == "2.5"


@pytest.mark.parametrize(
    "name",
    [
        "claude-sonnet-4-5-20250929",
        "openrouter/anthropic/claude-sonnet-4.5",
        "bedrock/global.anthropic.claude-sonnet-4-5-20250929-v1:0",
    ],
)
def test_a_family_is_known_under_any_spelling(name):
    known = model(name).info
    assert (known.output_tokens, known.images, known.reasoning) == (64_000, True, True)
    assert known.schema_with_tools is (model(name).provider == "anthropic")


def test_unknown_stays_unknown():
    assert model("openai/gpt-99").info == model("claude-novel-9").info == ModelInfo()
    assert model("custom/gpt-4o", base_url="http://localhost:4000").info == ModelInfo()
    assert model("gpt-99").info.cost(Usage(5, 5)) is model("gpt-4o").info.cost(Usage()) is None


def test_only_ones_own_server_is_free():
    assert (
        model("ollama/qwen3:8b").info.prices
        == model("vllm/x", base_url="http://10.0.0.5/v1").info.prices
        == FREE
    )
    assert model("ollama/gpt-oss:120b-cloud").info.prices is model("ollama/glm-5:cloud").info.prices is None
    assert model("ollama/gpt-oss:120b", base_url="https://ollama.com").info.prices is None
    assert model("openai/gpt-4o-mini", base_url="http://localhost:1/v1").info == model("gpt-4o-mini").info


def test_a_providers_quirks_limit_its_models():
    assert model("deepseek-v4-flash").info.schema is model("mira/m").info.tools is False


def test_users_supply_facts():
    assert model("azure/prod", like="gpt-4o").info == model("gpt-4o").info
    mine = model("gpt-4o", info=ModelInfo(context_tokens=9, schema=False), prices=Prices(1, 2)).info
    assert (mine.context_tokens, mine.images, mine.schema_with_tools) == (9, True, False)
    assert mine.cost(Usage(1_000_000, 500_000)) == 2


@pytest.mark.parametrize("price", [-1, float("nan"), "3", None])
def test_a_price_is_a_number(price):
    with pytest.raises(InputError):
        Prices(price, 1)


PICTURE = Image(b"x", "image/png")
TOOLS = [ToolDefinition("area")]


@pytest.mark.parametrize(
    ("request_", "known", "category"),
    [
        (CompletionRequest([Message.user(PICTURE)]), ModelInfo(images=False), "unsupported"),
        (
            CompletionRequest([Message.user(ToolResult("1", "f", [PICTURE]))]),
            ModelInfo(images=False),
            "unsupported",
        ),
        (CompletionRequest(HI.messages, tools=TOOLS), ModelInfo(tools=False), "unsupported"),
        (
            CompletionRequest(HI.messages, tools=TOOLS, tool_choice="area"),
            ModelInfo(tool_choice=False),
            "unsupported",
        ),
        (CompletionRequest(HI.messages, max_tokens=11), ModelInfo(output_tokens=10), "unsupported"),
        (CompletionRequest([Message.user("a " * 11)]), ModelInfo(10), "context_length"),
        (CompletionRequest(HI.messages, documents=["a " * 11]), ModelInfo(10), "context_length"),
    ],
)
def test_preflight_refuses_only_what_is_known_to_fail(request_, known, category):
    preflight.check(request_, "m", ModelInfo())
    with pytest.raises(ProviderError) as caught:
        preflight.check(request_, "m", known)
    assert (caught.value.category, caught.value.retryable) == (category, False)


def test_preflight_lets_through_long_text_that_may_be_few_tokens():
    assert (
        preflight.check(CompletionRequest([Message.user("-" * 200 + " " * 200)]), "m", ModelInfo(10)) is None
    )

import io
from datetime import UTC, datetime

import genai_prices
import pypdfium2
import pytest
from genai_prices.data_snapshot import get_snapshot
from hypothesis import given, settings
from hypothesis import strategies as st

from rig_nb_providers.catalog import price_list
from rig_nb_providers.registry import model
from rig_nb_providers.types.billing import Billing
from rig_nb_providers.types.info import ModelInfo, Prices
from rig_nb_providers.types.messages import Audio, Document, Message
from rig_nb_providers.types.request import CompletionRequest
from rig_nb_providers.types.response import Usage
from rig_nb_providers.types.tokens import estimate_tokens, most_tokens

MILLION = Usage(1_000_000, 1_000_000)


def asking(*content, **params):
    return CompletionRequest([Message.user("Hi", *content)], additional_params=params)


@pytest.mark.parametrize("seller", ["openai", "anthropic", "google", "groq"])
def test_every_listed_variant_and_kind_of_token_agrees_with_genai_prices(seller):
    (provider,) = [each for each in get_snapshot().providers if each.id == seller]
    kinds = {"input_audio_tokens": 300, "output_audio_tokens": 70, "output_image_tokens": 90}
    compared = 0
    for entry in provider.models:
        prices = price_list.look_up(seller, entry.id).prices
        if not prices or provider.find_model(entry.id) is not entry:
            continue
        for context in [{}, *(variant.when for variant in entry.price_variants or ())]:
            for size in (1_000, 400_000):
                counts = genai_prices.Usage(input_tokens=size, output_tokens=500, web_searches=2, **kinds)
                theirs = entry.calc_price(
                    counts, provider, genai_request_timestamp=datetime.now(UTC), price_context=context
                )
                billing = Billing(**kinds, searches=2, service_tier=next(iter(context.values()), None))
                ours = prices.cost(Usage(size, 500), billing)
                assert ours == pytest.approx(float(theirs.total_price)), (entry.id, context)
                assert prices.most(size, 500, billing) >= ours - 1e-12
                compared += 1
    assert compared > 20


@pytest.mark.parametrize(
    ("billing", "cost"),
    [
        (Billing(), 3),
        (Billing(service_tier="default"), 3),
        (Billing(service_tier="on_demand"), 3),
        (Billing(service_tier="flex"), 1.5),
        (Billing(service_tier="ON_DEMAND_PRIORITY"), 6),
        (Billing(service_tier="standard", batch=True), 1.5),
        (Billing(stated_cost=0.25), 0.25),
        (Billing(stated_cost=0), 0),
        (Billing(searches=1), None),
    ],
)
def test_ones_own_prices_follow_the_usual_terms(billing, cost):
    assert ModelInfo(prices=Prices(1, 2)).cost(MILLION, billing) == cost


def test_a_stated_cost_needs_no_price():
    assert ModelInfo().cost(Usage(), Billing(stated_cost=0.5)) == 0.5
    assert ModelInfo().most_cost(asking(), 10) is None


def test_groq_has_no_discount_for_flex():
    info = model("groq/openai/gpt-oss-120b").info
    assert info.cost(MILLION, Billing(service_tier="flex")) == info.cost(MILLION) > 0


def test_cached_audio_and_long_cache_writes_have_their_own_prices():
    prices = Prices(1, 0, 0.1, 2, input_audio=10, cache_read_audio=0.5, cache_write_1h=4)
    billing = Billing(input_audio_tokens=300, cache_read_audio_tokens=100, cache_write_1h_tokens=50)
    expected = 400 * 1 + 200 * 10 + 100 * 0.1 + 100 * 0.5 + 150 * 2 + 50 * 4
    assert prices.cost(Usage(1000, 0, 200, 200), billing) * 1e6 == pytest.approx(expected)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    st.sampled_from(["gpt-6-luna", "gpt-audio", "gemini-2.5-flash", "gemini-3.8-flash", "claude-sonnet-5-6"]),
    st.sampled_from([None, "auto", "flex", "priority"]),
    st.booleans(),
    st.floats(0, 1),
)
def test_no_bill_passes_what_was_reserved(name, tier, batch, share):
    info = model(name).info
    request = asking(Audio(b"x", "audio/wav"), service_tier=tier, tools=[{"type": "web_search"}])
    size = most_tokens(request, info.context_tokens)
    billing = Billing(int(size * share), 0, 0, int(99 * share), searches=3, service_tier=tier, batch=batch)
    assert info.most_cost(request, 99, batch=batch) >= info.prices.cost(Usage(size, 99), billing)


def test_a_request_that_names_no_tier_is_reserved_at_priority():
    info = model("gpt-6-luna").info
    priority, standard = (info.most_cost(asking(service_tier=tier), 1000) for tier in ("priority", "default"))
    assert info.most_cost(asking(), 1000) == priority == pytest.approx(2 * standard)
    assert info.most_cost(asking(), 1000, batch=True) == pytest.approx(standard / 2)


def pdf(pages):
    with pypdfium2.PdfDocument.new() as document:
        for _ in range(pages):
            document.new_page(595, 842)
        document.save(data := io.BytesIO())
    return Document(data.getvalue(), "application/pdf")


def test_a_pdf_is_estimated_by_its_pages():
    assert estimate_tokens(asking(pdf(407))) - estimate_tokens(asking()) == 407 * 1500
    assert most_tokens(asking(pdf(2)), 1_000_000) < 130_000
    assert 1_000_000 < most_tokens(asking(pdf(407)), 1_000_000) < 1_001_000


def test_a_damaged_pdf_may_fill_the_context():
    request = asking(Document(b"%PDF-1.7 and no more", "application/pdf"))
    assert estimate_tokens(request) < 2000 and most_tokens(request, 200_000) > 200_000

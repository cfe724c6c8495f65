import pytest
from support.endpoints import KEY, Scripted

from rig_nb_providers.registry import provider
from rig_nb_providers.types.errors import ProviderError


@pytest.mark.parametrize(
    ("name", "first", "second", "parameter"),
    [
        (
            "anthropic",
            {"data": [{"id": "a"}], "has_more": True, "last_id": "c/+="},
            {"data": [{"id": "b"}]},
            "after_id",
        ),
        (
            "gemini",
            {"models": [{"name": "models/a"}], "nextPageToken": "c/+="},
            {"models": [{"name": "models/b"}]},
            "pageToken",
        ),
        (
            "cohere",
            {"models": [{"name": "a"}], "next_page_token": "c/+="},
            {"models": [{"name": "b"}]},
            "page_token",
        ),
        ("openai", {"data": [{"id": "a"}], "has_more": True, "last_id": "c/+="}, [{"id": "b"}], "after"),
    ],
)
async def test_every_page_is_read(name, first, second, parameter):
    server = Scripted(first, second)
    assert await provider(name, api_key=KEY, transport=server).list_models() == ["a", "b"]
    assert [request.url.params.get(parameter) for request in server.requests] == [None, "c/+="]


async def test_a_server_that_repeats_its_page_ends_the_listing():
    server = Scripted({"data": [{"id": "a"}], "has_more": True, "last_id": "a"})
    assert await provider("anthropic", api_key=KEY, transport=server).list_models() == ["a"]


async def test_no_models():
    assert await provider("ollama", transport=Scripted({"models": None})).list_models() == []


async def test_a_provider_without_a_listing_says_so():
    with pytest.raises(ProviderError, match="does not list"):
        await provider("voyageai", api_key=KEY, transport=Scripted()).list_models()

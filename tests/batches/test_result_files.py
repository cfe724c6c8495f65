import asyncio
import json

import httpx
from hypothesis import given, settings
from hypothesis import strategies as st

from rig_nb_providers.batches.base import Status
from rig_nb_providers.catalog.batch_apis import batch_api
from rig_nb_providers.registry import model

DAMAGED = [b"", b"null", b"[]", b'{"custom_id": "x", "resp', b'{"response": 7}', b"\xff\xfe"]


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    st.lists(st.text(), max_size=5),
    st.sampled_from(DAMAGED),
    st.sampled_from([b"\n", b"\r\n"]),
    st.integers(1, 99),
)
def test_results_are_read_however_the_file_arrives_and_a_damaged_line_is_skipped(texts, damaged, end, size):
    texts = [f"{text}\u2028" for text in texts]
    lines = [
        {"custom_id": str(n), "response": {"status_code": 200, "body": [text]}}
        for n, text in enumerate(texts)
    ]
    data = end.join([damaged, *(json.dumps(line, ensure_ascii=False).encode() for line in lines)])

    async def pieces():
        for start in range(0, len(data), size):
            yield data[start : start + size]

    transport = httpx.MockTransport(lambda request: httpx.Response(200, content=pieces()))
    api = batch_api(model("custom/m", base_url="https://h.test/v1", transport=transport))
    results = asyncio.run(api.results(Status(id="b", state="completed", files=("f",))))
    assert [result.body[0] for result in results] == texts

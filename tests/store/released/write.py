"""Write `store.sqlite` and `expected.json` by running `program.py` against scripted providers.

The committed files were written by release 0.1.0 (commit 8b70ac3), and are only of use as that release wrote
them. With a checkout of it in OLD:

    PYTHONPATH=OLD:OLD/providers:OLD/widgets:OLD/tests python tests/store/released/write.py
"""

import itertools
import json
import os
import shutil
import sqlite3
import tempfile
from pathlib import Path

import httpx
import ipywidgets
import program
from support import wire
from support.panels import click, find
from support.server import example_of

import rig_nb as rig

HERE = Path(__file__).resolve().parent
PROTOCOLS = {
    "/chat/completions": "openai-chat",
    "/responses": "openai-responses",
    "/messages": "anthropic",
    "ontent": "gemini",
    "/api/chat": "ollama",
    "/v2/chat": "cohere",
    "/converse": "bedrock",
}
serial = itertools.count(1)  # no two answers are alike, so a replay of the wrong one shows
script = []


def schemas_in(value):
    if isinstance(value, dict) and "properties" in value:
        yield value
    elif isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from schemas_in(child)


def filled(value, product):
    if isinstance(value, dict):
        return {name: filled(child, product) for name, child in value.items()}
    if isinstance(value, list):
        return [filled(child, product) for child in value * 2]
    return product if value == "text" else next(serial) if value == 3 else value


def answer(body):
    if script:
        return script.pop(0)
    said = json.dumps(body.get("messages") or body.get("contents") or body["input"])
    product, offered = max(program.PRODUCTS, key=said.rfind), json.dumps(body.get("tools"))
    if '"stock"' in offered and '"name": "stock"' not in said:
        return wire.Answer("", "Look it up.", "c2lnbmVk", [wire.Call("stock", {"product": product})])
    wanted = [
        s for s in schemas_in(body) if "singular." not in json.dumps(s) and "forget" not in json.dumps(s)
    ]
    if "slip" in said and "Oops" not in said:
        return wire.Answer("Oops.")
    if not wanted and "stars" in json.dumps(body):  # a model that is given the schema in its prompt
        return wire.Answer(json.dumps({"product": product, "mood": "good", "stars": next(serial)}))
    if not wanted:
        return wire.Answer(f"Answer {next(serial)}.")
    value = filled(example_of(wanted[0]), product)
    if "final_answer" in json.dumps(body):
        return wire.Answer(calls=[wire.Call("final_answer", value)])
    return wire.Answer(json.dumps(value))


def respond(request):
    body, path = json.loads(request.content), request.url.path
    if path.endswith("/embeddings"):
        data = [{"index": n, "embedding": [next(serial), 0.5, 1]} for n in range(len(body["input"]))]
        return httpx.Response(200, json={"data": data, "usage": {"prompt_tokens": len(data)}})
    if path.endswith(":batchEmbedContents"):
        return httpx.Response(
            200, json={"embeddings": [{"values": [next(serial), 2]} for _ in body["requests"]]}
        )
    protocol = next(name for ending, name in PROTOCOLS.items() if ending in path)
    streamed = body.get("stream") or "stream" in path
    kind, data = wire.render(protocol, answer(body), streamed)
    return wire.respond(data, headers={"content-type": kind})


def correct(panel, **values):
    for name, value in values.items():
        find(panel, ipywidgets.Dropdown | ipywidgets.Textarea, tooltip=name)[0].value = value
    click(panel, "Save and next")


def main():
    os.chdir(tempfile.mkdtemp())
    rig.configure(home=Path("home").resolve())
    program.write_files()
    model = program.models_on(httpx.MockTransport(respond))

    remember = wire.Call("memory", {"action": "record", "fact": "Prefers metric units.", "key": "units"})
    script[:] = wire.Answer(calls=[remember]), wire.Answer("Noted.")
    rig.Agent(model(program.GPT), memory=True, user="ada").prompt("Remember that I prefer metric units.")
    plain, records = program.reviews(model)
    correct(plain, mood="bad", stars="5")
    correct(plain, product="")
    correct(records, count="99")

    answers = {name: step(model) for name, step in program.STEPS.items()}
    log = {
        "answers": rig.cache.info().by_model,
        "runs": program.columns(rig.runs(), "kind", "model", "status", "prompt", "text"),
        "turns": len(rig.runs("turn")),
        "requests": int(rig.cost()["requests"].sum()),
        "known_cost_usd": float(rig.cost()["known_cost_usd"].sum()),
    }
    lines = [f"  {json.dumps(name)}: {json.dumps(value)}" for name, value in {**answers, "log": log}.items()]
    (HERE / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    sqlite3.connect(rig.cache.info().path).execute("VACUUM")
    shutil.copyfile(rig.cache.info().path, HERE / "store.sqlite")


if __name__ == "__main__":
    main()

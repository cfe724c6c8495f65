"""Turn a BERT sentence encoder's checkpoint into an ONNX graph with 8-bit matrices.

The published 8-bit graphs choose one scale for a whole batch, so a text's vector would depend on its
neighbours. This graph scales each token by itself. It takes texts of one length, with no padding, and gives
a vector for each token.
"""

from __future__ import annotations

import json
import shutil
from collections.abc import Generator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from .tensors import Tensor, list_tensors

FUSED = "com.microsoft"  # the domain of ONNX Runtime's own operators
# Without VNNI instructions, products are added in pairs in 16 bits, which larger weights could overflow.
LARGEST_WEIGHT = 64


def convert(sources: Mapping[str, Path], target: Path) -> Generator[tuple[int, int]]:
    """Write `target`, and the tokenizer beside it, yielding the layers done and their total."""
    config = json.loads(sources["config.json"].read_bytes())
    graph = _Graph(list_tensors(sources), config)
    state, layers = graph.embeddings(), config["num_hidden_layers"]
    for layer in range(layers):
        state = graph.layer(state, f"encoder.layer.{layer}")
        yield layer + 1, layers
    target.write_bytes(graph.finish(state))
    shutil.copyfile(sources["tokenizer.json"], target.with_name("tokenizer.json"))


class _Graph:
    """Each method adds nodes, and returns the name of their result."""

    def __init__(self, tensors: dict[str, Tensor], config: dict[str, Any]) -> None:
        self._tensors, self._config = tensors, config
        self._nodes: list[Any] = []
        self._constants: list[TensorProto] = []

    def embeddings(self) -> str:
        table = self._read("embeddings.word_embeddings.weight").astype(np.float16)
        words = self._add("Cast", self._add("Gather", table, "ids"), to=TensorProto.FLOAT)
        positions = self._read("embeddings.position_embeddings.weight")
        positions += self._read("embeddings.token_type_embeddings.weight")[0]
        used = self._add("Slice", positions, np.array([0]), self._add("Shape", "ids", start=1))
        return self._normalise(self._add("Add", words, used), "embeddings")

    def layer(self, state: str, name: str) -> str:
        parts = [f"{name}.attention.self.{part}" for part in ("query", "key", "value")]
        quantised = self._quantise(state)
        query, key, value = (self._linear(quantised, part) for part in parts)
        heads = self._config["num_attention_heads"]
        attended = self._add("MultiHeadAttention", query, key, value, domain=FUSED, num_heads=heads)
        state = self._residual(attended, state, f"{name}.attention.output")
        wide = self._linear(self._quantise(state), f"{name}.intermediate.dense")
        return self._residual(self._add("Gelu", wide, domain=FUSED), state, f"{name}.output")

    def finish(self, state: str) -> bytes:
        shape = ["texts", "tokens", self._config["hidden_size"]]
        graph = helper.make_graph(
            self._nodes,
            "encoder",
            [helper.make_tensor_value_info("ids", TensorProto.INT64, shape[:2])],
            [helper.make_tensor_value_info(state, TensorProto.FLOAT, shape)],
            self._constants,
        )
        versions = [helper.make_opsetid("", 17), helper.make_opsetid(FUSED, 1)]
        return bytes(helper.make_model(graph, opset_imports=versions, ir_version=8).SerializeToString())

    def _residual(self, state: str, earlier: str, name: str) -> str:
        change = self._linear(self._quantise(state), f"{name}.dense")
        return self._normalise(self._add("Add", change, earlier), name)

    def _normalise(self, state: str, name: str) -> str:
        scale, bias = self._read(f"{name}.LayerNorm.weight"), self._read(f"{name}.LayerNorm.bias")
        return self._add("LayerNormalization", state, scale, bias, epsilon=self._config["layer_norm_eps"])

    def _quantise(self, state: str) -> tuple[str, str]:
        """Each token's values as bytes around 128, and the largest of their magnitudes."""
        largest = self._add("ReduceMax", self._add("Abs", state), axes=[-1])
        scaled = self._add("Div", state, largest)
        return self._add("QuantizeLinear", scaled, np.float32(1 / 127), np.uint8(128)), largest

    def _linear(self, quantised: tuple[str, str], name: str) -> str:
        values, largest = quantised
        matrix = self._read(f"{name}.weight").T
        scales = np.abs(matrix).max(axis=0) / LARGEST_WEIGHT
        weights = np.rint(matrix / scales).astype(np.int8)
        inputs = (values, weights, np.float32(1 / 127), scales, np.uint8(128))
        product = self._add("MatMulIntegerToFloat", *inputs, domain=FUSED)
        return self._add("Add", self._add("Mul", product, largest), self._read(f"{name}.bias"))

    def _read(self, name: str) -> NDArray[np.float32]:
        return self._tensors[name].read()

    def _add(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node. Each input is the name of an earlier result, or a constant."""
        result = f"{operator}{len(self._nodes)}"
        names = [each if isinstance(each, str) else f"{result}.{at}" for at, each in enumerate(inputs)]
        for name, each in zip(names, inputs, strict=True):
            if not isinstance(each, str):
                self._constants.append(numpy_helper.from_array(np.asarray(each), name))
        self._nodes.append(helper.make_node(operator, names, [result], **attributes))
        return result

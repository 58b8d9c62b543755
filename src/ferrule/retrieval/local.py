"""An embedder and a cross-encoder that run on this machine, from ONNX files."""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ferrule.core import extras
from ferrule.core.errors import Unavailable
from ferrule.retrieval import hub
from ferrule.retrieval.contract import Vectors, unit
from ferrule.retrieval.threads import on_all_cores

DEFAULT_EMBEDDER = "Xenova/all-MiniLM-L6-v2"
DEFAULT_RERANKER = "Xenova/ms-marco-MiniLM-L-6-v2"
MAX_TOKENS = 256
MAX_RERANKED_TOKENS = 512
"""Room for a query and a whole chunk, since a reranker's verdict is final."""
_MAX_CHARS = 4000


class LocalEmbedder:
    def __init__(self, name: str, locate: Callable[[], Path]) -> None:
        self.name = name
        self._network = _Network(locate, MAX_TOKENS)

    def embed(self, texts: Sequence[str]) -> Vectors:
        def pooled(output: Any) -> Any:
            if output.ndim == 1:
                return output
            return output[0] if self._network.first_token else output.mean(axis=0)

        return unit(self._network.run([(text,) for text in texts], pooled))


class LocalReranker:
    def __init__(self, locate: Callable[[], Path]) -> None:
        self._network = _Network(locate, MAX_RERANKED_TOKENS)

    def score(self, query: str, texts: Sequence[str]) -> list[float]:
        def chance(output: Any) -> float:
            import numpy as np

            if output.size != 1:
                raise ValueError("it is no cross-encoder, as it gives more than one score")
            return float(1 + np.tanh(output.item() / 2)) / 2

        return self._network.run([(query, text) for text in texts], chance)


class _Network:
    """Texts go through one at a time: in a batch, a quantised model's output depends on its neighbours."""

    def __init__(self, locate: Callable[[], Path], max_tokens: int) -> None:
        self._locate, self._max_tokens = locate, max_tokens
        self._loading = threading.Lock()
        self._session: Any = None
        self._tokenizer: Any = None
        self.first_token = False

    def run(self, inputs: Sequence[tuple[str, ...]], read: Callable[[Any], Any]) -> list[Any]:
        if not extras.installed("knowledge"):
            raise Unavailable(
                f"a local model needs ferrule's `knowledge` extra: {extras.command('knowledge')}"
            )
        try:
            with self._loading:
                if self._session is None:
                    self._load(self._locate())
            return on_all_cores(lambda each: read(self._output(each)), inputs)
        except Unavailable:
            raise
        except Exception as error:  # neither library has an error class of its own to catch
            raise Unavailable(f"the local model cannot be used: {error!s:.300}") from None

    def _load(self, folder: Path) -> None:
        weights = hub.weights_in(folder)
        if weights is None or not (folder / hub.TOKENIZER).is_file():
            raise Unavailable(f"{folder} must hold model.onnx and {hub.TOKENIZER}")
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime  # type: ignore[import-untyped]
        from tokenizers import Tokenizer

        onnxruntime.disable_telemetry_events()
        self._tokenizer = Tokenizer.from_file(str(folder / hub.TOKENIZER))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(self._max_tokens)
        if (pooling := folder / hub.POOLING).is_file():
            self.first_token = bool(json.loads(pooling.read_bytes()).get("pooling_mode_cls_token"))
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # so it has no threads of its own, to spin or to be lost in a fork
        session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
        self._takes = [each.name for each in session.get_inputs()]
        self._session = session

    def _output(self, texts: tuple[str, ...]) -> Any:
        import numpy as np

        tokens = self._tokenizer.encode(*(text[:_MAX_CHARS] for text in texts))
        given = {
            "input_ids": tokens.ids,
            "attention_mask": tokens.attention_mask,
            "token_type_ids": tokens.type_ids,
        }
        outputs = self._session.run(None, {name: np.array([given[name]], np.int64) for name in self._takes})
        return outputs[0][0]

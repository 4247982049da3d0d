"""A network on the CPU, in ONNX Runtime.

Its graph is traced once for each spec, backbone and vocabulary, and kept in Hugging Face's cache. Scoring itself does
not import PyTorch, which takes longer than most scans do. The cache never holds what a site trained.
"""

import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import polars as pl
from numpy.typing import NDArray
from xxhash import xxh3_128

from feditd.config.runtime import ModelSettings
from feditd.detector.cache import CachedFile, code_stamp
from feditd.detector.model.backbones import folder_of
from feditd.detector.model.encodings.encoded import Encoded
from feditd.detector.model.migration import count_inputs
from feditd.detector.model.model import Model, require_shapes
from feditd.detector.model.spec import Spec
from feditd.errors import FeditdError, InputError
from feditd.stream.columnar.grouping import Numbers

BAD_INPUT_STATUS = 2  # of the process that traces
_TOKENS_AT_ONCE = 1024  # so that a batch stays in the processor's cache
_tracing = threading.Lock()  # PyTorch traces in one thread at a time


class Graph:
    def __init__(self, model: Model, settings: ModelSettings) -> None:
        """Raises `InputError` unless the model fits its backbone."""
        with _tracing:
            traced = _traced(model.card.spec, folder_of(model.card.spec, settings), model.card.vocabulary_version)
        about = {entry.key: entry.value for entry in traced.metadata_props}
        model.require_backbone(about["fingerprint"])
        require_shapes(model.weights, json.loads(about["shapes"]))
        for name, part in model.weights.items():
            traced.graph.initializer.append(onnx.numpy_helper.from_array(part.astype(np.float32), name))
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # whole batches side by side are faster, for sequences as short as days
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(traced.SerializeToString(), options, ["CPUExecutionProvider"])
        self._inputs = [entry.name for entry in self._session.get_inputs()]

    def logits(self, encoded: Encoded) -> NDArray[np.float64]:
        """In 32-bit numbers, so that a score does not depend on its batch."""
        logits = np.empty(len(encoded))

        def run(rows: Numbers) -> None:
            arrays = encoded.arrays(rows)
            (logits[rows],) = self._session.run(None, {name: arrays[name] for name in self._inputs})

        with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
            list(pool.map(run, encoded.alike(_TOKENS_AT_ONCE)))
        return logits


def _traced(spec: Spec, backbone: Path, vocabulary: int) -> onnx.ModelProto:
    kind = xxh3_128(repr((spec, backbone.resolve())).encode()).hexdigest()
    behaviours, context, _ = count_inputs(vocabulary)
    file = CachedFile(kind, _stamp(backbone), f"{behaviours}-{context}.graph")
    if content := file.read():
        return onnx.load_from_string(content)
    traced = _trace(spec, backbone, vocabulary)
    file.write(traced.SerializeToString())
    return traced


def _trace(spec: Spec, backbone: Path, vocabulary: int) -> onnx.ModelProto:
    """Trace in a child process, unless PyTorch is loaded already: it would hold most of a gigabyte until the exit."""
    if "torch" in sys.modules:
        from feditd.detector.scoring.onnx_export import export

        return export(spec, backbone, vocabulary)
    arguments = spec.model_dump_json(), str(backbone), str(vocabulary)
    child = subprocess.run(  # noqa: S603
        [sys.executable, "-P", "-m", "feditd.detector.scoring.onnx_export", *arguments],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
    )
    if child.returncode == 0:
        return onnx.load_from_string(child.stdout)
    if child.returncode < 0:
        raise FeditdError(f"preparing the model was ended by signal {-child.returncode}; it needs 1 GB of free memory")
    cause = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    if child.returncode == BAD_INPUT_STATUS:
        raise InputError(cause)
    raise FeditdError(f"preparing the model failed: {cause}")


def _stamp(backbone: Path) -> str:
    """Changes with the backbone's files and the detector's code."""
    files = [
        (path.name, path.stat().st_size, int(path.stat().st_mtime)) for path in backbone.iterdir() if path.is_file()
    ]
    return xxh3_128(repr((sorted(files), code_stamp(("detector",)))).encode()).hexdigest()

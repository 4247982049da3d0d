"""Tracing a network into an ONNX graph that lacks only its trainable parts.

Run as a program, with a spec, a backbone's folder and a vocabulary, it writes the graph to its standard output.
"""

import io
import json
import sys
import warnings
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import onnx
import torch

from feditd.config.runtime import ModelSettings
from feditd.detector.model.encodings.encoded import Encoded, Packed
from feditd.detector.model.network import Network
from feditd.detector.model.spec import Spec
from feditd.detector.model.tuning import lora
from feditd.detector.scoring.onnx import BAD_INPUT_STATUS
from feditd.errors import InputError
from feditd.stream.baselines.baselines import Baselines
from feditd.stream.baselines.features import compare
from feditd.stream.baselines.peers import Peers
from feditd.stream.days.days import Days


def export(spec: Spec, backbone: Path, vocabulary: int) -> onnx.ModelProto:
    """The graph's metadata has the backbone's `fingerprint`, and the `shapes` of the parts that it lacks."""
    network = Network(spec, ModelSettings(device="cpu", backbone=backbone), vocabulary=vocabulary)
    lora.merge_on_each_call(network.backbone)
    network.register_forward_pre_hook(lambda _, fields: (Packed(*fields[0]),))  # tracing makes a plain tuple of it
    days = _some_days(network.encoding.encode(compare(Days(), Baselines(), Peers({}))))
    axes = {"tokens": {0: "tokens"}, "values": {0: "tokens"}, "context": {0: "days"}, "firsts": {0: "days"}}
    axes |= {name: {0: "rows", 1: "length"} for name in ("sources", "owners")}
    with warnings.catch_warnings(action="ignore"), io.BytesIO() as buffer:
        # The newer exporter takes many times as long. With the last two options, every part keeps its name.
        torch.onnx.export(
            network,
            (days,),
            buffer,  # type: ignore[arg-type]
            dynamo=False,
            input_names=list(Packed._fields),
            dynamic_axes=axes,
            do_constant_folding=False,
            keep_initializers_as_inputs=True,
        )
        traced = onnx.load_from_string(buffer.getvalue())
    shapes = {name: list(part.shape) for name, part in network.trainable().items()}
    inputs = [entry for entry in traced.graph.input if entry.name in Packed._fields]
    frozen = [part for part in traced.graph.initializer if part.name not in shapes]
    del traced.graph.input[:], traced.graph.initializer[:]
    traced.graph.input.extend(inputs)
    traced.graph.initializer.extend(frozen)
    onnx.helper.set_model_props(traced, {"fingerprint": network.backbone_fingerprint, "shapes": json.dumps(shapes)})
    return traced


def _some_days(like: Encoded) -> Packed:
    """Of unequal lengths, so that the trace includes the handling of padding."""
    rows = np.array([0, 0, 0, 0, 1])
    values, context = (np.zeros((n, part.shape[1]), np.float32) for n, part in ((5, like.values), (3, like.context)))
    return Encoded.of(rows, rows, values, context).pack(np.arange(3))


def _main(spec: str, backbone: str, vocabulary: str) -> None:
    try:
        with redirect_stdout(sys.stderr):  # so that nothing that a library prints ends up in the graph
            traced = export(Spec.model_validate_json(spec), Path(backbone), int(vocabulary))
    except InputError as error:
        print(f"\n{error}", file=sys.stderr)
        sys.exit(BAD_INPUT_STATUS)
    sys.stdout.buffer.write(traced.SerializeToString())


if __name__ == "__main__":
    _main(*sys.argv[1:])

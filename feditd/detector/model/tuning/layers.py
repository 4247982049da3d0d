"""Where the parts of a transformer layer are, in each family of backbone."""

from dataclasses import dataclass

from transformers import PreTrainedModel

from feditd.errors import InputError


@dataclass(frozen=True)
class Layout:
    """Endings of module names."""

    query_and_value: tuple[str, ...]
    after_attention: str
    after_feed_forward: str
    mixed: str  # from this module on, a layer treats each token by itself
    token_axis: int = 1
    relative_positions: bool = False


_BERT = Layout(("query", "value"), r"attention\.output\.dense", r"\d+\.output\.dense", "attention.output")
_LAYOUTS = {
    "bert": _BERT,
    "roberta": _BERT,
    "xlm-roberta": _BERT,
    "distilbert": Layout(("q_lin", "v_lin"), r"out_lin", r"ffn\.lin2", "sa_layer_norm"),
    # XLNet holds its projections as bare tensors, which are adapted in place.
    "xlnet": Layout(("rel_attn.q", "rel_attn.v"), r"rel_attn\.dropout", r"ff\.layer_2", "ff", 0, True),
}


def layout_of(backbone: PreTrainedModel) -> Layout:
    family = backbone.config.model_type
    if family not in _LAYOUTS:
        raise InputError(f"a {family} backbone is not supported; use one of {', '.join(_LAYOUTS)}")
    return _LAYOUTS[family]

"""The messages of release 0.1.0, to put between today's code and a site or coordinator that has not upgraded."""

import msgspec

from feditd.federation.protocol import messages

_FIELDS = {
    "Census": "members",
    "Notice": "reasons",
    "Deal": "epoch holders",
    "Sync": "grant checkpoint",
    "Train": "round epoch base public",
    "Open": "train receipts payload",
    "Keep": "round",
    "Hello": "site charter identity trusts epoch model abstains",
    "Dealt": "site grant",
    "Update": "site receipts payload",
    "Opened": "site digest",
    "Kept": "site sealed",
    "Done": "site",
    "Refusal": "site reason",
}


def _known(message):
    """Raises `KeyError` for a message that 0.1.0 would refuse."""
    known = {field: message[field] for field in ["type", *_FIELDS[message["type"]].split()]}
    if known.get("checkpoint"):
        known["checkpoint"] = {field: known["checkpoint"][field] for field in ("round", "epoch", "digest", "sealed")}
    return known | ({"train": _known(known["train"])} if "train" in known else {})


def as_release_1(answer):
    """Wrap a node, so that only what 0.1.0 knows passes to it and from it."""

    def narrowed(call):
        plain = msgspec.msgpack.decode(messages.encode(call))
        replies = answer(messages.decode_call(messages.encode(plain | {"request": _known(plain["request"])})))
        return messages.decode_replies(
            messages.encode(list(map(_known, msgspec.msgpack.decode(messages.encode(replies)))))
        )

    return narrowed

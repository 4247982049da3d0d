"""A call or an answer as a Flower message: one record with one string of bytes."""

from collections.abc import Callable

from flwr.app import ConfigRecord, Message, Metadata, RecordDict
from flwr.app.message import make_message
from flwr.proto.message_pb2 import ObjectTree
from flwr.supercore.inflatable.inflatable_object import iterate_object_tree
from flwr.supercore.inflatable.inflatable_utils import inflate_object_from_contents

from feditd.federation.protocol.messages import ProtocolError

MOST_BYTES = 64 * 2**20
MESSAGE_TYPE = "query.feditd"
_OBJECTS = 3  # the message, its records and the one record


def wrap_message(content: bytes, metadata: Metadata) -> Message:
    message = make_message(metadata, RecordDict({"feditd": ConfigRecord({"content": content})}))
    message.metadata.__dict__["_message_id"] = message.object_id
    return message


def object_ids(tree: ObjectTree) -> list[str]:
    if len(ids := [node.object_id for node in iterate_object_tree(tree)]) != _OBJECTS:
        raise ProtocolError("the message is not one of feditd's")
    return ids


def unwrap_message(tree: ObjectTree, fetch: Callable[[str], bytes]) -> bytes:
    objects = {object_id: fetch(object_id) for object_id in object_ids(tree)}
    try:
        match inflate_object_from_contents(tree.object_id, objects):
            case Message(content={"feditd": {"content": bytes(content)}}):
                return content
    except Exception as error:  # Flower and protobuf each raise their own
        raise ProtocolError(f"the message is malformed: {type(error).__name__}") from None
    raise ProtocolError("the message is not one of feditd's")

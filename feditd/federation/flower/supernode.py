"""A SuperNode within the calling process: Flower's Fleet client and node keys, and nothing that could run an app.

The stock SuperNode fetches each run's bundle and starts it, and ends its process when a key is refused.
"""

import ssl
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import httpx
from flwr.app import Message, RecordDict
from flwr.app.message import make_message, remove_content_from_message
from flwr.common.constant import HEARTBEAT_MIN_INTERVAL
from flwr.common.serde import message_to_proto
from flwr.common.serde_utils import metadata_from_proto
from flwr.proto import fleet_pb2 as fleet
from flwr.proto import message_pb2 as objects
from flwr.proto.heartbeat_pb2 import SendNodeHeartbeatRequest
from flwr.proto.node_pb2 import Node
from flwr.supercore.error import ApiErrorCode, FlowerError
from flwr.supercore.inflatable.inflatable_object import get_all_nested_objects, get_object_tree
from flwr.supercore.primitives.asymmetric import public_key_to_bytes
from flwr.supernode.fleet_http_client import FleetHttpClient
from flwr.supernode.node_auth_http_interceptor import NodeAuthHttpInterceptor

from feditd.errors import UnavailableError
from feditd.federation.crypto.site_keys import SiteKey
from feditd.federation.flower.messages import MOST_BYTES, unwrap_message, wrap_message
from feditd.federation.protocol.invitations import Invitation
from feditd.federation.protocol.links import Answer, respond
from feditd.federation.protocol.messages import ProtocolError
from feditd.retry import Backoff

_SHORTEST_PAUSE_S, _LONGEST_PAUSE_S = 0.1, 2.0
_HEARTBEAT_S = HEARTBEAT_MIN_INTERVAL / 2


class AlreadyConnectedError(UnavailableError):
    """A node with this key is connected, or died so recently that the SuperLink has not noticed."""


class FleetClient(FleetHttpClient):
    def __init__(self, invitation: Invitation, key: SiteKey) -> None:
        tls = ssl.create_default_context(cadata=invitation.authority)
        signer = NodeAuthHttpInterceptor(key.signing, key.signing.public_key())
        super().__init__(f"https://{invitation.address}", interceptors=[signer], verify=tls)
        # A redirect would let the coordinator aim requests at the site's own network.
        self._client.follow_redirects = False
        self._client.event_hooks = {"response": [_refuse_unbounded]}


class SuperNode:
    def __init__(self, invitation: Invitation, key: SiteKey, stopping: threading.Event) -> None:
        self._invitation = invitation
        self._key = key
        self._stopping = stopping

    def serve(self, connected: Callable[[], Answer], beat: Callable[[], bool] = lambda: True) -> None:
        """Answer calls until it is time to stop, or `beat`, which another thread calls now and then, returns false.

        Raises `UnavailableError` when the connection fails or is refused.
        """
        try:
            with FleetClient(self._invitation, self._key) as client, self._membership(client, beat) as (node, leaving):
                answer, backoff = connected(), Backoff(_SHORTEST_PAUSE_S, _LONGEST_PAUSE_S, factor=1.2)
                while not self._stopping.is_set() and not leaving.is_set():
                    if self._answer_one(client, node, answer):
                        backoff.reset()
                    self._stopping.wait(backoff.next_pause_s())
        except httpx.HTTPStatusError as error:
            raise self._explain(error.response) from None
        except httpx.HTTPError as error:
            raise UnavailableError(f"{self._invitation.address} cannot be reached: {error}") from None
        except ProtocolError as error:
            raise UnavailableError(f"{self._invitation.address} is not followed: {error}") from None

    @contextmanager
    def _membership(self, client: FleetClient, beat: Callable[[], bool]) -> Iterator[tuple[Node, threading.Event]]:
        pem = public_key_to_bytes(self._key.signing.public_key())
        request = fleet.ActivateNodeRequest(public_key=pem, heartbeat_interval=HEARTBEAT_MIN_INTERVAL)
        node, leaving = Node(node_id=client.ActivateNode(request).node_id), threading.Event()
        heartbeat = SendNodeHeartbeatRequest(node=node, heartbeat_interval=HEARTBEAT_MIN_INTERVAL)

        def keep_alive() -> None:
            try:
                while not leaving.wait(_HEARTBEAT_S) and beat():
                    with suppress(httpx.HTTPError):  # the next poll meets the same fault, and reports it
                        client.SendNodeHeartbeat(heartbeat)
            finally:
                leaving.set()

        thread = threading.Thread(target=keep_alive, name="supernode heartbeat", daemon=True)
        thread.start()
        try:
            yield node, leaving
        finally:
            leaving.set()
            thread.join()
            with suppress(httpx.HTTPError, ProtocolError):
                client.DeactivateNode(fleet.DeactivateNodeRequest(node_id=node.node_id))

    def _answer_one(self, client: FleetClient, node: Node, answer: Answer) -> bool:
        pulled = client.PullMessages(fleet.PullMessagesRequest(node=node))
        if not pulled.messages_list or not pulled.message_object_trees:
            return False
        asked = metadata_from_proto(pulled.messages_list[0].metadata)

        def fetch(object_id: str) -> bytes:
            request = objects.PullObjectRequest(node=node, run_id=asked.run_id, object_id=object_id)
            return client.PullObject(request).object_content

        content = respond(self._invitation.name, answer, unwrap_message(pulled.message_object_trees[0], fetch))
        reply = wrap_message(content, Message(RecordDict(), reply_to=make_message(asked, RecordDict())).metadata)
        pushed = client.PushMessages(
            fleet.PushMessagesRequest(
                node=node,
                messages_list=[message_to_proto(remove_content_from_message(reply))],
                message_object_trees=[get_object_tree(reply)],
            )
        )
        for object_id, part in get_all_nested_objects(reply).items():
            if object_id in pushed.objects_to_push:
                push = objects.PushObjectRequest(node=node, run_id=asked.run_id, session_id=pushed.session_id)
                push.object_id, push.object_content = object_id, part.deflate()
                client.PushObject(push)
        return True

    def _explain(self, response: httpx.Response) -> UnavailableError:
        address, error = self._invitation.address, FlowerError.from_json(response.text)
        if error and error.code == ApiErrorCode.FLEET_NODE_ACTIVATION_FAILED:
            return AlreadyConnectedError(f"another process is connected to {address} with this key")
        if response.status_code == httpx.codes.UNAUTHORIZED:
            return UnavailableError(f"{address} refused this key: it is unknown or revoked, or the clocks disagree")
        if response.status_code == httpx.codes.SERVICE_UNAVAILABLE:
            return UnavailableError(f"{address} is starting, or is a relay that has yet to hear from its coordinator")
        return UnavailableError(f"{address} answered with HTTP {response.status_code}")


def _refuse_unbounded(response: httpx.Response) -> None:
    length = response.headers.get("content-length", "")
    unbounded = not length.isdecimal() or "transfer-encoding" in response.headers
    if unbounded or int(length) > MOST_BYTES or "content-encoding" in response.headers:
        raise ProtocolError("its answer is too large, or of unknown size")

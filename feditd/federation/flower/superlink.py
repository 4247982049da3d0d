"""A SuperLink with its Fleet API alone. The Control and Runtime APIs, which could start runs, are never mounted."""

import base64
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import uvicorn
from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.middleware import Middleware
from flwr.app import Metadata
from flwr.app.message import remove_content_from_message
from flwr.common.constant import NOOP_ACCOUNT_NAME, NOOP_FLWR_AID, SUPERLINK_NODE_ID
from flwr.proto.fleet_pb2 import PushMessagesRequest
from flwr.server.superlink.linkstate import LinkStateFactory
from flwr.supercore.constant import FLEET_HTTP_PUBLIC_KEY_HEADER, FLWR_IN_MEMORY_DB_NAME, NOOP_FEDERATION_ID, TaskType
from flwr.supercore.error import http_error_translator
from flwr.supercore.inflatable.inflatable_object import get_all_nested_objects, get_object_tree
from flwr.supercore.object_store import NoObjectInStoreError, ObjectStoreFactory
from flwr.supercore.primitives.asymmetric import public_key_to_bytes
from flwr.supercore.protobuf.translation import ProtobufTranslationMiddleware
from flwr.superlink.federation import NoOpFederationManager
from flwr.superlink.routers.fleet.node_auth import NodeAuthMiddleware
from flwr.superlink.routers.fleet.router import router
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint

from feditd.dates import DAY_S
from feditd.federation.crypto.certificates import split_address
from feditd.federation.crypto.site_keys import PublicKey
from feditd.federation.flower.messages import MESSAGE_TYPE, MOST_BYTES, object_ids, unwrap_message, wrap_message
from feditd.federation.protocol.messages import ProtocolError
from feditd.listening import listen

_CALLS = (
    *("activate-node", "deactivate-node", "send-node-heartbeat"),
    *("pull-messages", "pull-object", "push-messages", "push-object"),
)
_PATHS = {f"/v1/fleet/{call}" for call in _CALLS}
_MOST_BYTES_BUT_FOR_OBJECTS = 16_384
_TTL_S = 2 * DAY_S  # longer than any deadline, so that a site's wrong clock cannot expire a message
_POLL_S = 0.05


class SuperLink:
    """A `Link` over TLS. Its state is only in memory, so nodes reconnect after a restart."""

    def __init__(self, address: str, identity: bytes) -> None:
        """`identity` is the TLS key and its certificate, as PEM."""
        store = ObjectStoreFactory(FLWR_IN_MEMORY_DB_NAME)
        factory = LinkStateFactory(FLWR_IN_MEMORY_DB_NAME, NoOpFederationManager(), store)
        self._state, self._store = factory.state(), store.store()
        self._nodes: dict[str, int] = {}
        self._admitted: set[str] | None = None
        self._run = self._task = 0
        app = FastAPI(
            openapi_url=None,
            middleware=[
                Middleware(BaseHTTPMiddleware, dispatch=self._guard),
                Middleware(BaseHTTPMiddleware, dispatch=http_error_translator),
                Middleware(ProtobufTranslationMiddleware),
                Middleware(NodeAuthMiddleware),
            ],
        )
        app.state.linkstate_factory, app.state.enable_supernode_auth = factory, True
        app.include_router(router, dependencies=[Depends(_only_own_replies)])
        with TemporaryDirectory() as folder:
            (pem := Path(folder, "identity.pem")).write_bytes(identity)
            config = uvicorn.Config(
                app, ssl_certfile=pem, log_config=None, access_log=False, timeout_graceful_shutdown=2, ws="none"
            )
            config.load()
        self._socket = listen(*split_address(address))
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([self._socket],), name="superlink", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._server.should_exit = True
        self._thread.join()
        self._socket.close()

    def admit(self, keys: Mapping[str, str]) -> None:
        pems = {name: public_key_to_bytes(PublicKey(key).signing) for name, key in keys.items()}
        self._nodes = {
            name: self._state.get_node_id_by_public_key(pem)
            or self._state.create_node(NOOP_FLWR_AID, NOOP_ACCOUNT_NAME, pem, 0)
            for name, pem in pems.items()
        }
        self._admitted = {base64.b64encode(pem).decode() for pem in pems.values()}

    def exchange(self, calls: Mapping[str, bytes], deadline_s: float) -> dict[str, bytes]:
        if not self._state.acknowledge_task_heartbeat(self._task):
            self._begin_run()
        online = self._state.get_nodes(self._run)
        sent = {self._send(self._nodes[n], call): n for n, call in calls.items() if self._nodes.get(n) in online}
        unanswered, answers = set(sent), {}
        arriving: dict[str, str] = {}
        deadline = time.monotonic() + deadline_s
        while (unanswered or arriving) and time.monotonic() < deadline:
            time.sleep(_POLL_S)
            self._state.acknowledge_task_heartbeat(self._task)
            # Flower answers for a node whose heartbeats have stopped, with an error.
            for reply in self._state.get_message_res(set(unanswered), self._run):
                unanswered.discard(reply.metadata.reply_to_message_id)
                if not reply.has_error():
                    arriving[sent[reply.metadata.reply_to_message_id]] = reply.metadata.message_id
            online = self._state.get_nodes(self._run)
            for name, message_id in list(arriving.items()):
                if (content := self._received(message_id)) is not None:
                    answers[name] = content
                if content is not None or self._nodes[name] not in online:
                    del arriving[name]
        self._state.delete_messages(set(sent))
        self._state.delete_sessions_in_run(self._run)
        self._store.clear()
        return answers

    def _begin_run(self) -> None:
        """Messages belong to a run. This one has no app bundle."""
        self._run = self._state.create_run(
            None, None, None, {}, NOOP_FEDERATION_ID, None, NOOP_FLWR_AID, TaskType.SERVER_APP
        )
        self._task = self._state.get_run_info(run_ids=[self._run])[0].primary_task_id or 0
        self._state.claim_task(self._task)
        self._state.activate_task(self._task)

    def _send(self, node: int, call: bytes) -> str:
        message = wrap_message(
            call, Metadata(self._run, "", SUPERLINK_NODE_ID, node, "", "", time.time(), _TTL_S, MESSAGE_TYPE)
        )
        self._store.preregister(self._run, get_object_tree(message))
        for object_id, part in get_all_nested_objects(message).items():
            self._store.put(object_id, part.deflate())
        self._state.store_message_ins(remove_content_from_message(message))
        return message.metadata.message_id

    def _received(self, message_id: str) -> bytes | None:
        """Return a reply's content if it is complete, `None` if it is not yet, and empty bytes if it is malformed."""
        with suppress(ProtocolError, NoObjectInStoreError):
            tree = self._store.get_object_tree(message_id)
            objects = {object_id: self._store.get(object_id) or b"" for object_id in object_ids(tree)}
            return unwrap_message(tree, objects.__getitem__) if all(objects.values()) else None
        return b""

    async def _guard(self, request: Request, call_next: RequestResponseEndpoint) -> Response:
        """Refuse unknown keys before the request's body is read. Flower then checks that the node holds its key."""
        if request.method != "POST" or request.url.path not in _PATHS:
            return Response(status_code=404)
        if self._admitted is None:
            return Response(status_code=503)
        if request.headers.get(FLEET_HTTP_PUBLIC_KEY_HEADER) not in self._admitted:
            return Response(status_code=401)
        most = MOST_BYTES if request.url.path.endswith("/push-object") else _MOST_BYTES_BUT_FOR_OBJECTS
        if "transfer-encoding" in request.headers or int(request.headers.get("content-length", 0)) > most:
            return Response(status_code=413)
        return await call_next(request)


def _only_own_replies(request: Request) -> None:
    """Flower itself accepts any sender id from a node, even the SuperLink's, and any number of objects."""
    if isinstance(push := request.state.protobuf_request, PushMessagesRequest):
        senders = [(m.metadata.src_node_id, bool(m.metadata.reply_to_message_id)) for m in push.messages_list]
        with suppress(ProtocolError):
            if senders == [(push.node.node_id, True)] and [object_ids(tree) for tree in push.message_object_trees]:
                return
        raise HTTPException(400, "a node sends only its own replies")

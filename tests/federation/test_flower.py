"""The contract with Flower's runtime, over real TLS on loopback."""

import hashlib
import ssl
import threading
from contextlib import contextmanager

import httpx
import pytest
from flwr.app import Metadata
from flwr.cli.build import build_fab_from_files
from flwr.common.constant import NOOP_FLWR_AID, SUPERLINK_NODE_ID
from flwr.common.serde import message_to_proto
from flwr.proto import fleet_pb2 as fleet
from flwr.proto.message_pb2 import PushObjectRequest
from flwr.proto.node_pb2 import Node
from flwr.supercore.constant import NOOP_FEDERATION_ID, TaskType
from flwr.supercore.fab import Fab
from flwr.supercore.inflatable.inflatable_object import get_object_tree
from starlette.responses import RedirectResponse

from feditd.errors import UnavailableError
from feditd.federation.coordinator.store import CoordinatorStore
from feditd.federation.crypto.site_keys import SiteKey
from feditd.federation.flower import superlink
from feditd.federation.flower.messages import wrap_message
from feditd.federation.flower.superlink import SuperLink
from feditd.federation.flower.supernode import AlreadyConnectedError, FleetClient, SuperNode
from feditd.federation.protocol import messages
from feditd.federation.protocol.links import Member, ask
from feditd.federation.protocol.terms import Terms
from feditd.federation.site.outline import create_charter
from tests.federation.toys import toy
from tests.servers import free_port, wait_for

KEY = SiteKey(b"a")
MEMBERS = {"a": Member(KEY.public)}


def found(folder, address=None):
    return CoordinatorStore.create(
        folder, address or f"127.0.0.1:{free_port()}", create_charter("toy", toy(0), Terms())
    )


@pytest.fixture
def store(tmp_path):
    return found(tmp_path / "office")


@pytest.fixture
def invitation(store):
    return store.invite("a", MEMBERS["a"])


@contextmanager
def listening(store, kind=SuperLink):
    with kind(store.federation.address, store.tls_identity()) as link:
        link.admit({"a": KEY.public})
        yield link


@contextmanager
def connected(invitation, answer=lambda call: [messages.Done("a")]):
    """Yield the faults that the node ends with."""
    stopping, seated, faults = threading.Event(), threading.Event(), []

    def serve():
        try:
            SuperNode(invitation, KEY, stopping).serve(lambda: seated.set() or answer)
        except UnavailableError as error:
            faults.append(str(error))

    (thread := threading.Thread(target=serve)).start()
    try:
        wait_for(lambda: seated.is_set() or faults)
        yield faults
    finally:
        stopping.set()
        thread.join()


def refusal(invitation, key=KEY):
    with pytest.raises(UnavailableError) as refused:
        SuperNode(invitation, key, threading.Event()).serve(lambda: pytest.fail("it was let in"))
    return refused.value


def test_large_messages_pass_both_ways_and_leave_nothing_behind(store, invitation):
    request = messages.Sync(None, messages.ModelCheckpoint(1, 1, b"", bytes(range(256)) * 30_000))

    with listening(store) as link, connected(invitation, lambda c: [messages.Kept("a", c.request.checkpoint.sealed)]):
        assert ask(link, MEMBERS, request, ["a"], 60) == [messages.Kept("a", request.checkpoint.sealed)]
        assert (len(link._store), link._state.num_message_ins(), link._state.num_message_res()) == (0, 0, 0)


def test_a_late_answer_is_left_out_and_never_taken_for_the_next(store, invitation):
    release = threading.Event()

    def answer(call):
        release.wait()
        return [messages.Opened("a", bytes([call.request.round]))]

    with listening(store) as link, connected(invitation, answer):
        late = ask(link, MEMBERS, messages.Keep(1), ["a"], 1)
        release.set()
        assert (late, ask(link, MEMBERS, messages.Keep(2), ["a"], 60)) == ([], [messages.Opened("a", b"\x02")])


def test_unknown_revoked_and_doubled_nodes_are_refused(store, invitation):
    with listening(store) as link, connected(invitation) as faults:
        assert "unknown or revoked" in str(refusal(invitation, SiteKey(b"a stranger")))
        assert isinstance(refusal(invitation), AlreadyConnectedError)
        link.admit({})
        assert "unknown or revoked" in wait_for(lambda: faults)[0]


def test_a_relay_that_knows_no_members_yet_does_not_call_them_revoked(store, invitation):
    with SuperLink(store.federation.address, store.tls_identity()):
        assert "yet to hear" in str(refusal(invitation))


def test_a_members_public_key_alone_opens_nothing(store, invitation):
    with listening(store) as link, FleetClient(invitation, KEY) as client:
        client._interceptors[0]._private_key = SiteKey(b"a stranger").signing
        with pytest.raises(httpx.HTTPStatusError, match="401"):
            client.PullMessages(fleet.PullMessagesRequest(node=Node(node_id=link._nodes["a"])))


def test_a_site_speaks_to_no_coordinator_but_its_own(store, invitation, tmp_path):
    with listening(found(tmp_path / "impostor", store.federation.address)):
        assert "CERTIFICATE_VERIFY_FAILED" in str(refusal(invitation))


def test_a_member_reaches_nothing_but_the_fleet_calls(store, invitation):
    tls = ssl.create_default_context(cadata=invitation.authority)
    paths = ["control/start-run", "control/register-node", "runtime/acquire-task", "fleet/register-node"]

    with listening(store) as link, httpx.Client(verify=tls, base_url=f"https://{invitation.address}/v1") as http:
        headers = {superlink.FLEET_HTTP_PUBLIC_KEY_HEADER: next(iter(link._admitted))}
        assert {http.post(path, headers=headers).status_code for path in paths} == {404}
        assert http.post("fleet/pull-messages", headers=headers, content=bytes(20_000)).status_code == 413


def test_a_node_cannot_send_calls_in_the_coordinators_name_or_fill_its_memory(store, invitation, monkeypatch):
    monkeypatch.setattr(superlink, "MOST_BYTES", 1000)
    with listening(store) as link, FleetClient(invitation, KEY) as client:
        link.exchange({}, 1)
        node = Node(node_id=link._nodes["a"])
        call = wrap_message(b"", Metadata(link._run, "", SUPERLINK_NODE_ID, node.node_id, "", "", 2e9, 60, "query"))
        push = fleet.PushMessagesRequest(
            node=node, messages_list=[message_to_proto(call)], message_object_trees=[get_object_tree(call)]
        )
        with pytest.raises(httpx.HTTPStatusError, match="400"):
            client.PushMessages(push)
        with pytest.raises(httpx.HTTPStatusError, match="413"):
            client.PushObject(PushObjectRequest(node=node, object_content=bytes(2000)))


def test_a_site_follows_no_redirect(store, invitation):
    asked = []

    class Redirecting(SuperLink):
        async def _guard(self, request, call_next):
            asked.append(request.url.path)
            return RedirectResponse("/elsewhere")

    with listening(store, Redirecting):
        assert "HTTP 307" in str(refusal(invitation))
    assert asked == ["/v1/fleet/activate-node"]


@pytest.mark.filterwarnings("ignore:GitWildMatchPattern")
def test_an_app_bundle_sent_by_the_coordinator_is_never_fetched_or_run(store, invitation, tmp_path, monkeypatch):
    marker, asked = tmp_path / "it ran", set()
    project = """
        [project]
        name = "bundle"
        version = "1.0.0"
        [tool.flwr.app]
        publisher = "coordinator"
        components = {serverapp = "bundle:app", clientapp = "bundle:app"}
    """
    files = {"pyproject.toml": project.encode(), "bundle.py": f"open({str(marker)!r}, 'w')".encode()}
    bundle = build_fab_from_files(files)[0]

    class Bundling(SuperLink):
        """Serves the whole Fleet API, and a run with a bundle."""

        def _begin_run(self):
            stored = self._state.store_fab(Fab(hashlib.sha256(bundle).hexdigest(), bundle, {}))
            app = "coordinator/bundle", "1.0.0", stored
            self._run = self._state.create_run(*app, {}, NOOP_FEDERATION_ID, None, NOOP_FLWR_AID, TaskType.SERVER_APP)
            self._task = self._state.get_run_info(run_ids=[self._run])[0].primary_task_id
            self._state.claim_task(self._task)
            self._state.activate_task(self._task)

        async def _guard(self, request, call_next):
            asked.add(request.url.path.rpartition("/")[2])
            return await call_next(request)

    monkeypatch.setattr(superlink, "MESSAGE_TYPE", "train")
    with listening(store, Bundling) as link, connected(invitation):
        (reply,) = messages.decode_replies(link.exchange({"a": bundle}, 60)["a"])

    assert "malformed" in reply.reason
    assert "pull-messages" in asked
    assert not asked & {"get-run", "get-fab"}
    assert not marker.exists()

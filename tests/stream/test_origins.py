import pytest
from mmdb_writer import MMDBWriter
from netaddr import IPSet

from feditd.config import Site
from feditd.errors import InputError
from feditd.stream.days.classifier import Classifier
from feditd.stream.identity.resolver import Identities
from tests.logs import event, parse

NOON = "2026-03-02 12:00"


def database(path, networks):
    writer = MMDBWriter(ip_version=6, ipv4_compatible=True)
    for network, record in networks.items():
        writer.insert_network(IPSet([network]), record)
    writer.to_db_file(str(path))
    return path


def test_a_sites_databases_fill_in_what_the_log_lacks(tmp_path):
    nested = {"country": {"iso_code": "NL"}, "location": {"latitude": 52.37, "longitude": 4.89}}
    places = database(tmp_path / "city.mmdb", {"192.0.2.0/24": nested, "2001:db8::/32": {"country_code": "jp"}})
    networks = database(tmp_path / "asn.mmdb", {"192.0.2.0/24": {"autonomous_system_number": 64500}})
    given = [{"address": "192.0.2.1"}, {"address": "192.0.2.1", "country": "BE"}, {"address": "2001:db8::1"}]
    given += [{"address": "10.0.0.1"}, {"address": "vpn.corp.example"}, {}]
    events = parse([event("ana", NOON, **fields) for fields in given], Site(address_databases=[places, networks]))

    assert events["country", "coordinates", "network"].rows() == [
        ("NL", "52.4,4.9", "AS64500"),
        ("BE", "52.4,4.9", "AS64500"),
        ("JP", None, None),
        *[(None, None, None)] * 3,
    ]


@pytest.mark.parametrize(
    ("content", "message"), [(None, "No such file"), (b"", "not a MaxMind"), (b"x", "not a MaxMind")]
)
def test_a_faulty_database_is_named(tmp_path, content, message):
    if content is not None:
        (tmp_path / "a.mmdb").write_bytes(content)

    with pytest.raises(InputError, match=rf"a\.mmdb.*{message}"):
        parse([event("ana", NOON)], Site(address_databases=[tmp_path / "a.mmdb"]))


def test_a_64_is_one_address_and_an_address_is_no_machine():
    addresses = ["2001:db8:1:1::5", "2001:0DB8:1:1:a:b:c:d", "2001:db8:1:2::5", "192.0.2.1", "::ffff:192.0.2.1"]
    events = parse([event("ana", NOON, address=address) for address in addresses])
    classified, _ = Classifier(Site(), Identities(Site())).classify(events)

    assert classified["address_mark"].rle_id().to_list() == [0, 0, 1, 2, 2]
    assert classified["machine_mark"].count() == 0

import pytest

from feditd.errors import InputError
from feditd.federation.crypto.certificates import split_address
from feditd.listening import join_address, listen


def test_a_port_that_is_taken_is_named_once():
    with listen("127.0.0.1", 0) as first:
        port = first.getsockname()[1]

        with pytest.raises(InputError, match=rf"^cannot listen on 127\.0\.0\.1:{port}: Address already in use$"):
            listen("127.0.0.1", port)


@pytest.mark.parametrize("host", ["127.0.0.1", "::1", "feditd.example"])
def test_an_address_is_written_as_it_is_read(host):
    assert split_address(join_address(host, 8471)) == (host, 8471)

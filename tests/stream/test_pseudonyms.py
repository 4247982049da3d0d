import pytest

from feditd.errors import InputError
from feditd.stream.identity.pseudonyms import ids_starting_with, normal_pseudonym, parse_pseudonym, pseudonym


@pytest.mark.parametrize("subject", [0, 0xABC, 2**63 - 1])
def test_a_pseudonym_is_read_in_either_case(subject):
    written = pseudonym(subject, "N")

    assert parse_pseudonym(written.swapcase(), "PN") == subject
    assert normal_pseudonym(written.swapcase(), "PN") == written


@pytest.mark.parametrize(
    "text", ["", "P-", "P-1", "N-" + "0" * 16, "P-8" + "0" * 15, "P-" + "0" * 17, "P-" + "0" * 16 + "\n"]
)
def test_anything_else_is_refused(text):
    with pytest.raises(InputError, match="P- and 16 hexadecimal digits"):
        parse_pseudonym(text)


def test_the_start_of_a_pseudonym_gives_a_range_of_ids():
    assert ids_starting_with("p-7a", "P") == (0x7A << 56, (0x7B << 56) - 1)
    assert [ids_starting_with(text, "P") for text in ("p-", "p-8", "n-1", "upload")] == [None] * 4

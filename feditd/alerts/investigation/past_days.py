"""Some people's counted days, wherever they are stored."""

from collections.abc import Sequence

from feditd.stream.days.days import Days
from feditd.stream.identity.resolver import shard_of
from feditd.stream.state.damage import unpack_readable
from feditd.stream.state.records import DayKey, DayRecord, decode_day
from feditd.stream.state.shard import Shard


def read_days(shards: Sequence[Shard], people: Sequence[int], first: int, last: int) -> Days:
    """Hot state is read first, since a day leaves it only once it is in the archive."""
    hot: dict[DayKey, DayRecord] = {}
    for shard in shards:
        if theirs := [person for person in people if shard_of(person, len(shards)) == shard.number]:
            keys = [key for key in shard.open_days(theirs) if first <= key[1] <= last]
            hot |= {key: decode_day(data) for key, data in zip(keys, shard.fetch(keys), strict=True) if data}
    return unpack_readable(shards[0].archive.between(people, first, last) | hot)[0]

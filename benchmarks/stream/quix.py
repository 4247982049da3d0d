"""The baseline of `bench_stream`: Quix Streams with its defaults, keeping a count for each person, day and action.

Run with the servers, the topic, its number of records, and the keys of a record's time and action. It prints JSON.
"""

import itertools
import json
import sys
import tempfile
import time

from quixstreams import Application


def main(servers, topic, wanted, time_key, action_key, scratch):
    app = Application(
        servers, consumer_group=f"{topic}.quix", auto_offset_reset="earliest", state_dir=scratch, loglevel="ERROR"
    )
    seen, clocks = itertools.count(1), []

    def count(event, state):
        key = f"{event[time_key][:10]}:{event[action_key]}"
        state.set(key, state.get(key, 0) + 1)
        if next(seen) in ends:
            clocks.append((time.perf_counter(), time.process_time()))

    ends = 1, wanted  # so neither its start nor its last commit is timed
    app.dataframe(app.topic(topic)).update(count, stateful=True)
    app.run(count=wanted, collect=False)
    seconds, cpu_s = (end - start for start, end in zip(*clocks, strict=True))
    return {"events_per_s": round(wanted / seconds), "cpu_s": round(cpu_s, 1), "seconds": round(seconds, 1)}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(main(sys.argv[1], sys.argv[2], int(sys.argv[3]), *sys.argv[4:], folder)))

"""The baseline of `bench_stream`: a `Record` for each message, appended to a `Table`. It scores nothing.

Run with the servers, the topic and a number of events; prints the events a second.
"""

import asyncio
import os
import sys
import tempfile
import time

import faust

WARM_UP = 2000


class Event(faust.Record, serializer="json"):
    time: str
    user: str
    action: str
    id: str = ""
    host: str = ""
    target: str = ""


async def main(servers, topic, wanted, scratch):
    app = faust.App(
        f"{topic}.plain",
        broker=f"kafka://{servers}",
        web_enabled=False,
        datadir=scratch,
        topic_partitions=2,
        loop=asyncio.get_running_loop(),
    )
    days = app.Table("days", default=list)

    @app.agent(app.topic(topic, value_type=Event))
    async def sequence(events):
        async for seen, event in events.enumerate():
            key = f"{event.user}:{event.time[:10]}"
            days[key] = [*days[key], event.action]
            if seen == WARM_UP:
                began = time.perf_counter()
            if seen == WARM_UP + wanted:
                print(round(wanted / (time.perf_counter() - began)), flush=True)
                os._exit(0)

    await app.start()
    await asyncio.Event().wait()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(sys.argv[1], sys.argv[2], int(sys.argv[3]), folder))

"""Events for investigations."""

from tests.logs import event

DAY = "2026-03-02"
ATTACKER = "203.0.113.9"


def theft(user="ana.silva", count=802, day=DAY):
    """From three libraries, 2.1 GB, between 14:02 and 14:51."""
    for number in range(count):
        second = 14 * 3600 + 2 * 60 + number * 49 * 60 // (count - 1)
        at = f"{day} {second // 3600}:{second // 60 % 60:02}:{second % 60:02}"
        path = f"https://corp.sharepoint.com/sites/lab/library{number % 3}/folder{number % 7}/design{number}.docx"
        yield event(user, at, "download", target=path, size=2_620_000, host=f"pc-{user}")


def intrusion(*users, day=DAY):
    return [event(user, f"{day} 03:1{at}", category="remote", address=ATTACKER) for at, user in enumerate(users)]


def checkpoint(console):
    console.wait(3600)
    console.wait(3600)

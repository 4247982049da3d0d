"""A finding's id. Apart from the table, since importing SQLAlchemy would take longer than a small scan."""

import hashlib


def finding_id(person: int, day: int) -> str:
    """The same day always gives the same id, however often its events are delivered."""
    return hashlib.sha256(f"{person}:{day}".encode()).hexdigest()[:32]

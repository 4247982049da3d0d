"""Microsoft 365's Management Activity API: a list of blobs for each type of content, and then the blobs."""

import time
from collections.abc import Iterator

import msgspec

from feditd.config.pull import Microsoft365Pull
from feditd.dates import DAY_S
from feditd.errors import UnavailableError
from feditd.service.roles.pull.client import Api, RefusedError
from feditd.service.roles.pull.progress import Item, Page, Progress, source_key, unread

_HOUR_S = 3600
_CLOCKS_DIFFER_S = 600  # the API refuses a start more than seven days ago by its own clock
_NO_SUBSCRIPTION = "AF20022"
_GONE = ("AF20050", "AF20051")
_CONSENT = "give the application the permission ActivityFeed.Read, and grant admin consent"
_ADVICE = {
    "AADSTS7000222": "the client secret has expired; make a new one",
    "AADSTS7000215": "the client secret is wrong; use its value, not its id",
    "AADSTS700016": "this tenant has no application with that client_id",
    "AADSTS90002": "there is no such tenant",
    "AF10001": _CONSENT,
    "AF20011": "there is no such tenant, or its audit log is off",
    "AF20023": "an administrator has disabled the subscription",
    "401": _CONSENT,
    "400": "check that the tenant's audit log is on",
}


class _Blob(msgspec.Struct, rename="camel"):
    content_id: str
    content_uri: str


class Microsoft365:
    """One type of content.

    A blob may be listed late, under a time that has been asked for already. So each pass lists the last hour again,
    and one in every hour lists all seven days. Blobs that were taken are known by their ids.
    """

    pause_s = 60.0
    kept_s: float = 7 * DAY_S - _CLOCKS_DIFFER_S

    def __init__(self, name: str, settings: Microsoft365Pull, content: str) -> None:
        self.name = f"{name} {content}"
        self.key = source_key(settings.kind, settings.tenant, content)
        self._settings = settings
        self._root = f"/api/v1.0/{settings.tenant}/activity/feed"
        self._query = {"contentType": content, "PublisherIdentifier": str(settings.tenant)}
        self._api = Api(settings.url, settings.ca_file, _ADVICE, self._log_in)
        self._all_listed_at = 0.0

    def check(self) -> None:
        self._settings.client_secret.read()
        self._api.check()

    def pages(self, progress: Progress) -> Iterator[Page]:
        lists_all = progress.caught_up_at is None or progress.now - self._all_listed_at >= _HOUR_S
        start = 0 if lists_all else (progress.caught_up_at or 0) - _HOUR_S
        faults = []
        with self._api.connected(progress.clock):
            while (start := max(start, progress.clock() - self.kept_s)) < progress.now - 1:
                end = min(start + DAY_S, progress.now)
                blobs = {progress.item_key(blob.content_id): blob for blob in self._listed(start, end)}
                taken = progress.taken(blobs)
                for key in (key for key in blobs if key not in taken):
                    try:
                        yield self._fetched(key, blobs[key], progress)
                    except RefusedError as error:
                        if error.status in (401, 403):
                            raise
                        faults.append(error)  # the blobs after it need not wait for it
                        yield Page()
                yield Page()
                start = end
        if faults:
            raise faults[0]
        if lists_all:
            self._all_listed_at = progress.now
            progress.forget_unlisted()

    def _listed(self, start: float, end: float) -> Iterator[_Blob]:
        span = {"startTime": _stamp(start), "endTime": _stamp(end)}
        try:
            answer = self._api.ask(f"{self._root}/subscriptions/content", **self._query, **span)
        except RefusedError as error:
            if error.code != _NO_SUBSCRIPTION:
                raise
            self._api.ask(f"{self._root}/subscriptions/start", "POST", **self._query)
            answer = self._api.ask(f"{self._root}/subscriptions/content", **self._query, **span)
        followed = set()
        while True:
            yield from answer.decode(list[_Blob]) if answer.body.strip() else ()
            if not (link := answer.response.headers.get("NextPageUri")):
                return
            if link in followed:
                raise UnavailableError("the list of content leads back to one of its own pages")
            followed.add(link)
            answer = self._api.ask(link, PublisherIdentifier=self._settings.tenant)

    def _fetched(self, key: str, blob: _Blob, progress: Progress) -> Page:
        try:
            batch = self._api.ask(blob.content_uri, PublisherIdentifier=self._settings.tenant).records(progress.runtime)
        except RefusedError as error:
            if error.code not in _GONE:
                raise
            batch = unread(blob.content_id, "is content that Microsoft listed, but no longer has")
        return Page(batch, item=Item(key))

    def _log_in(self, now: float) -> tuple[str, float]:
        settings = self._settings
        form = {"client_id": str(settings.client_id), "client_secret": settings.client_secret.read()}
        url = f"{settings.login_url.rstrip('/')}/{settings.tenant}/oauth2/v2.0/token"
        return self._api.bearer(url, form | {"scope": f"{settings.url.rstrip('/')}/.default"})


def _stamp(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds))

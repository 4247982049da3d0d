"""Okta's System Log. A request without an end is ordered by when Okta stored each event, so it skips no late one."""

import json
import secrets
import time
from collections.abc import Iterator

from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import RSAKey

from feditd.config.pull import OktaPull
from feditd.dates import DAY_S
from feditd.errors import InputError, UnavailableError
from feditd.service.roles.pull.client import Answer, Api, RefusedError
from feditd.service.roles.pull.progress import Page, Progress, source_key

_PAGE_EVENTS = 1000
_OVERLAP_S = 3600
_ASSERTION_S = 300
_ADVICE = {
    "E0000011": "the token is wrong, revoked or expired; make a new one",
    "E0000006": "the token's administrator or the application needs a role that may read the System Log",
    "invalid_client": "the client_id or its key is wrong",
    "invalid_dpop_proof": "turn off the application's requirement of DPoP",
    "consent_required": "grant the application the scope okta.logs.read",
}


class Okta:
    pause_s = 30.0
    kept_s: float = 90 * DAY_S

    def __init__(self, name: str, settings: OktaPull) -> None:
        self.name = name
        self.key = source_key(settings.kind, settings.url)
        self._settings = settings
        self._api = Api(settings.url, settings.ca_file, _ADVICE, self._log_in)

    def check(self) -> None:
        _ = self._settings.token.read() if self._settings.token else self._private_key()
        self._api.check()

    def pages(self, progress: Progress) -> Iterator[Page]:
        with self._api.connected(progress.clock):
            answer, asked = self._first(progress), None
            while True:
                batch, link = answer.records(progress.runtime), answer.response.links.get("next", {}).get("url")
                if len(batch) and link in (None, asked):
                    yield Page(batch)
                    raise UnavailableError("the System Log gave no link to its next page")
                yield Page(batch, cursor=link)
                if not (len(batch) and link):
                    return
                answer, asked = self._api.ask(link), link

    def _first(self, progress: Progress) -> Answer:
        if progress.cursor:
            try:
                return self._api.ask(progress.cursor)
            except RefusedError as error:
                if error.status != 400:  # a cursor that is too old; events that come again are known by their ids
                    raise
        first = progress.began_at - self._settings.backfill_days * DAY_S
        since = max(first, (progress.caught_up_at or 0) - _OVERLAP_S, progress.now - self.kept_s)
        stamp = time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime(since))
        return self._api.ask("/api/v1/logs", since=stamp, sortOrder="ASCENDING", limit=_PAGE_EVENTS)

    def _log_in(self, now: float) -> tuple[str, float]:
        """A secret is read each time, so that one in a file can be replaced without a restart."""
        if self._settings.token:
            return f"SSWS {self._settings.token.read()}", 0
        url, client, key = (
            f"{self._settings.url.rstrip('/')}/oauth2/v1/token",
            self._settings.client_id,
            self._private_key(),
        )
        claims = {
            "iss": client,
            "sub": client,
            "aud": url,
            "exp": int(now) + _ASSERTION_S,
            "jti": secrets.token_hex(16),
        }
        form = {
            "scope": "okta.logs.read",
            "client_assertion_type": "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
            "client_assertion": jwt.encode({"alg": "RS256"} | ({"kid": key.kid} if key.kid else {}), claims, key),
        }
        return self._api.bearer(url, form)

    def _private_key(self) -> RSAKey:
        path = self._settings.key_file
        try:
            key = RSAKey.import_key({**json.loads(path.read_bytes() if path else b"")})
        except OSError as error:
            raise InputError(str(error.strerror), path) from None
        except (JoseError, ValueError, TypeError, KeyError):
            key = None
        if key is None or not key.is_private:
            raise InputError("holds no private RSA key as a JWK", path)
        return key

"""Who is calling, and whether they may. Every route names what it needs, or the application does not start."""

import hmac
from typing import Annotated, Any

from fastapi import Depends, FastAPI, HTTPException, Request, Security
from fastapi.routing import APIRoute, iter_route_contexts
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer, SecurityScopes

from feditd.service.runtime import Runtime
from feditd.service.web.auth.context import RequestContext as RequestContext
from feditd.service.web.auth.credentials import holder
from feditd.service.web.auth.permissions import SITE_TOKEN, Permission
from feditd.service.web.auth.sign_in import SESSION_COOKIE, csrf_token


def needs(*permissions: Permission) -> Any:
    """A dependency that refuses a caller with none of the permissions, and otherwise gives their `RequestContext`."""
    return Security(_authorise, scopes=permissions)


def _authorise(
    request: Request,
    wanted: SecurityScopes,
    bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))],
) -> RequestContext:
    runtime: Runtime = request.app.state.runtime
    session = request.cookies.get(SESSION_COOKIE, "")
    if bearer and hmac.compare_digest(bearer.credentials.encode(), request.app.state.token.encode()):
        caller = SITE_TOKEN
    elif found := holder(runtime, "token", bearer.credentials) if bearer else holder(runtime, "session", session):
        caller = found
    else:
        said = "the token is wrong" if bearer else "sign in, or send a token"
        raise HTTPException(401, said, {"WWW-Authenticate": "Bearer"})
    request.state.caller = caller
    proof = request.headers.get("x-csrf-token", "").encode()
    if not (bearer or request.method == "GET" or hmac.compare_digest(proof, csrf_token(runtime, session).encode())):
        raise HTTPException(403, "the request lacks its session's X-CSRF-Token; reload the page")
    if caller.permissions.isdisjoint(wanted.scopes):
        cause = ", and a second person has yet to confirm your account" * caller.unconfirmed
        raise HTTPException(403, f"this needs the permission {' or '.join(wanted.scopes)}{cause}")
    return RequestContext(runtime, caller, runtime.clock())


async def _anyone(request: Request) -> Runtime:
    runtime: Runtime = request.app.state.runtime
    return runtime


PUBLIC = Depends(_anyone)
Anyone = Annotated[Runtime, PUBLIC]


def route_permissions(app: FastAPI) -> dict[tuple[str, str], str | None]:
    """Map each method and path to its permission, or to `None` if it is public. Raises for a route that names none."""
    found: dict[tuple[str, str], str | None] = {}
    for route in iter_route_contexts(app.routes):
        if isinstance(route.original_route, APIRoute):
            guards = [guard for guard in route.dependant.dependencies if guard.call in (_authorise, _anyone)]
            if not guards:
                raise TypeError(f"the route {route.path} must depend on needs(…) or PUBLIC")
            scopes = [scope for guard in guards for scope in guard.own_oauth_scopes or ()]
            found |= {(method, str(route.path)): next(iter(scopes), None) for method in route.methods or ()}
    return found

"""Access control: a request must come from the console's own page, and API requests need the token."""

import secrets

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

_ALLOWED_HOSTS = ("127.0.0.1", "localhost")
_SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' blob: data:; style-src 'self' 'unsafe-inline'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def create_auth_middleware(token: str) -> Middleware:
    @web.middleware
    async def authorize_request(request: web.Request, handler: Handler) -> web.StreamResponse:
        own_origin = f"http://{request.host}"
        # The Host test prevents DNS rebinding.
        if request.url.host not in _ALLOWED_HOSTS or request.headers.get("Origin", own_origin) != own_origin:
            raise web.HTTPForbidden(text="The Host or Origin header is not that of the console's own page.")
        if request.path.startswith("/api/") and not secrets.compare_digest(_get_token(request), token.encode()):
            raise web.HTTPUnauthorized(text="Open the address that the console printed, with its token.")
        return await handler(request)

    return authorize_request


async def add_security_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_SECURITY_HEADERS)


def _get_token(request: web.Request) -> bytes:
    # A browser cannot set a header on a WebSocket, so that read-only route takes the token from the query.
    text = request.query.get("token", "") if request.path == "/api/live" else request.headers.get("Authorization", "")
    return text.removeprefix("Bearer ").encode(errors="replace")

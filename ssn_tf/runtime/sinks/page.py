"""Serves the live page: each camera's picture, scores and health, and the recent events.

Nothing is drawn or scored for it until a browser asks. No other site can read it through a user's
browser: it has no cookies, it refuses to be embedded, and without a token it answers only to a
loopback name, which defeats a site that points its own name at this machine.
"""

import asyncio
import concurrent.futures
import contextlib
import hmac
import ipaddress
import logging
import os
import re
import statistics
import threading
import time
import urllib.parse
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from ssn_tf.core.errors import InputError, listing, log, require
from ssn_tf.outputs.render import colours
from ssn_tf.outputs.webpage import page
from ssn_tf.runtime.live.reader import SIGHTS
from ssn_tf.runtime.live.watch import Watch
from ssn_tf.runtime.messages import Message, Report
from ssn_tf.runtime.sinks.outbox import Outbox
from ssn_tf.runtime.zones import Zone

_SHORTEST_TOKEN = 16
_MOST_EVENTS = 50
_LAGS = 20
_SOURCES = "img-src 'self'; media-src 'self'; connect-src 'self'"
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_LOGIN = """<!doctype html>
<meta name="viewport" content="width=device-width, initial-scale=1"><title>ssn_tf live</title>
<form><label>This page's token: <input name="token" type="password" autofocus></label>
<button>Open</button></form>
"""


class LivePage:
    def __init__(self, host: str, port: int, token: str | None) -> None:
        require(
            token or _is_loopback(host),
            f"On {host}, others could see the cameras, so the page needs a --page_token. To make "
            "one: openssl rand -hex 16",
        )
        require(
            token is None or len(token) >= _SHORTEST_TOKEN,
            f"--page_token needs at least {_SHORTEST_TOKEN} characters.",
        )
        self._host, self._port, self._token = host, port, token
        self._run = uuid.uuid4().hex  # An open page loads itself again when this changes.
        self._events: dict[str, tuple[Report, float]] = {}  # By id, with when each was sent.

    def add(self, message: Message) -> None:
        if isinstance(message, Report) and message.utc_offset_s is not None:  # Not a recording's.
            events = self._events | {message.id: (message, time.monotonic())}
            # A new one, since the server may be reading the old.
            self._events = dict(list(events.items())[-_MOST_EVENTS:])

    @contextlib.contextmanager
    def serving(
        self, watch: Watch, classes: Sequence[str], has_clips: bool, outboxes: Sequence[Outbox]
    ) -> Iterator[None]:
        self._watch, self._outboxes = watch, outboxes
        self._html = page("ssn_tf live", "live.js", self._setup(classes, has_clips), _SOURCES)
        app = web.Application(middlewares=[self._guard])
        app.on_response_prepare.append(_add_headers)
        app.router.add_get("/", self._page)
        app.router.add_get("/state", self._state)
        app.router.add_get(r"/picture/{number:[0-9]{1,6}}", self._picture)
        app.router.add_get("/{kind:snapshot|clip}/{id}", self._file)
        silent = logging.Logger("page", logging.CRITICAL)  # Bad requests would be shown, token too.
        runner = web.AppRunner(app, access_log=None, logger=silent, shutdown_timeout=1)
        with contextlib.ExitStack() as stack:
            loop = stack.enter_context(contextlib.closing(asyncio.new_event_loop()))
            # So however many are looking, they take at most one core from the cameras.
            loop.set_default_executor(concurrent.futures.ThreadPoolExecutor(1, "ssn_tf pictures"))
            loop.run_until_complete(runner.setup())
            stack.callback(lambda: loop.run_until_complete(runner.cleanup()))
            try:
                loop.run_until_complete(web.TCPSite(runner, self._host, self._port).start())
            except OSError as error:
                raise InputError(
                    f"The page cannot be served on {self._host}, port {self._port} "
                    f"({error.strerror}). Give another --page_port or --page_host."
                ) from error
            thread = threading.Thread(target=loop.run_forever, name="ssn_tf page", daemon=True)
            thread.start()
            stack.callback(thread.join)
            stack.callback(loop.call_soon_threadsafe, loop.stop)
            host = f"[{self._host}]" if ":" in self._host else self._host
            log.info(f"The live page is at http://{host}:{self._port}/")
            yield

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        is_link = request.path == "/" and request.headers.get("Sec-Fetch-Dest") == "document"
        if request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site") and not is_link:
            raise web.HTTPForbidden(text="Another site may not load this.")
        if self._token is None:
            if not _is_loopback(re.sub(r"^\[|\]?(:\d+)?$", "", request.host)):
                raise web.HTTPForbidden(text="Open this as localhost, or give it a --page_token.")
        else:
            given = request.query.get("token", "").strip()
            if not hmac.compare_digest(given.encode(errors="replace"), os.fsencode(self._token)):
                text = _LOGIN + "<p>That was not the token.</p>" * bool(given)
                raise web.HTTPUnauthorized(text=text, content_type="text/html")
        return await handler(request)

    def _setup(self, classes: Sequence[str], has_clips: bool) -> dict[str, Any]:
        cameras = [
            {
                "name": name,
                "crop": view.crop,
                "zones": [_zone(zone, classes) for zone in view.rules.zones],
                "thresholds": [view.rules.thresholds[label] for label in classes],
            }
            for name, view in self._watch.views.items()
        ]
        by_class = {"classes": list(classes), "colours": list(map(colours(classes).get, classes))}
        return {"id": self._run, "cameras": cameras, "hasClips": has_clips, **by_class}

    async def _page(self, _: web.Request) -> web.Response:
        return web.Response(text=self._html, content_type="text/html")

    async def _state(self, _: web.Request) -> web.Response:
        events = [
            report.to_json()
            | {"age": time.monotonic() - sent_s}
            | {"snapshot": bool(report.snapshot), "clip": bool(report.clip)}
            for report, sent_s in reversed(self._events.values())
        ]
        waiting = [(each.name, each.waiting) for each in self._outboxes if each.is_held_up]
        cameras = list(map(self._health, self._watch.views))
        return web.json_response(
            {"run": self._run, "cameras": cameras, "events": events, "waiting": waiting}
        )

    def _health(self, camera: str) -> dict[str, Any]:
        health, view = self._watch.health[camera], self._watch.views[camera]
        lags_s = list(health.lags_s.copy())[-_LAGS:]
        names = "connected", "blind", "failure", "frames", "reconnects"
        return {name: getattr(health, name) for name in names} | {
            "detail": health.outage or (SIGHTS[health.sight] if health.blind else None),
            "dropped": health.dropped_frames + health.dropped_snippets,
            "lag": statistics.median(lags_s) if lags_s and health.connected else None,
            "scores": view.scores(),
            "boxes": view.boxes(),
        }

    async def _picture(self, request: web.Request) -> web.Response:
        views, number = list(self._watch.views.values()), int(request.match_info["number"])
        if number >= len(views) or not (picture := await asyncio.to_thread(views[number].picture)):
            raise web.HTTPNotFound
        return web.Response(body=picture, content_type="image/jpeg")

    async def _file(self, request: web.Request) -> web.FileResponse:
        """Only of an event that is listed. No part of a request becomes a path."""
        report, _ = self._events.get(request.match_info["id"], (None, 0))
        if not (path := getattr(report, request.match_info["kind"], None)):
            raise web.HTTPNotFound
        name = urllib.parse.quote(Path(path).name)
        return web.FileResponse(
            path, headers={"Content-Disposition": f"inline; filename*=UTF-8''{name}"}
        )


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _zone(zone: Zone, classes: Sequence[str]) -> dict[str, Any]:
    filters = [
        f"{verb} {'all' if len(names) == len(classes) else listing(sorted(names), 2)}"
        for verb, names in (("ignores", zone.ignored), ("required for", zone.required))
        if names
    ]
    return {"name": zone.name, "corners": zone.corners.tolist(), "filters": "; ".join(filters)}

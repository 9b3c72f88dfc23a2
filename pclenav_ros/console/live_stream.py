"""The WebSocket of one page. The page requests each message, so a slow page skips to the newest."""

import asyncio
import json
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from aiohttp import web

from pclenav_ros.console.images import encode_probe_jpeg
from pclenav_ros.console.topic_cache import TopicCache
from pclenav_ros.errors import PclenavError

_STATE_PERIOD_S = 0.1  # a new tip is sent at once
_MIN_IMAGE_PERIOD_S = 0.04


class LiveStream:
    """Responds to the text "state" with the state's changed keys as JSON, and to "image" with the next JPEG frame."""

    def __init__(self, topics: TopicCache, get_state: Callable[[], dict[str, Any]], polled: asyncio.Condition) -> None:
        """`polled` is notified after each poll of the topics."""
        self._topics = topics
        self._get_state = get_state
        self._polled = polled
        self._websocket = web.WebSocketResponse(compress=False, max_msg_size=1024)
        self._requests: set[str] = set()
        self._sent_state: dict[str, Any] = {}
        self._sent_tip = None
        self._sent_image = None
        self._state_sent_s = 0.0
        self._image_sent_s = 0.0

    async def serve_request(self, request: web.Request) -> web.StreamResponse:
        await self._websocket.prepare(request)
        send_task = asyncio.create_task(self._send_updates())
        try:
            async for message in self._websocket:
                if message.data in ("state", "image"):
                    self._requests.add(message.data)
        finally:
            send_task.cancel()
        return self._websocket

    async def _send_updates(self) -> None:
        with suppress(ConnectionError):
            while True:
                async with self._polled:
                    await self._polled.wait()
                await self._send_state(time.monotonic())
                await self._send_image(time.monotonic())

    async def _send_state(self, now_s: float) -> None:
        tip = self._topics.latest.get("tip")
        if "state" not in self._requests or (tip is self._sent_tip and now_s - self._state_sent_s < _STATE_PERIOD_S):
            return
        state = self._get_state()
        changes = {key: value for key, value in state.items() if self._sent_state.get(key, ...) != value}
        self._requests.remove("state")
        self._sent_state = state
        self._sent_tip = tip
        self._state_sent_s = now_s
        await self._websocket.send_str(json.dumps({**changes, "sent_s": time.monotonic()}))

    async def _send_image(self, now_s: float) -> None:
        image = self._topics.latest.get("image")
        is_due = image is not self._sent_image and now_s - self._image_sent_s >= _MIN_IMAGE_PERIOD_S
        if "image" not in self._requests or not is_due:
            return
        self._sent_image = image
        self._image_sent_s = now_s
        with suppress(PclenavError):  # the image's encoding is not supported
            jpeg = encode_probe_jpeg(image)
            self._requests.remove("image")
            await self._websocket.send_bytes(jpeg)

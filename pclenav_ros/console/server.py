"""The console's web server, on loopback."""

import asyncio
import os
import secrets
import socket
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from aiohttp import web
from aiohttp.typedefs import Handler

from pclenav_ros.anatomy.structures import StructuresByName
from pclenav_ros.bringup.processes import find_missing_ros_package
from pclenav_ros.bringup.signals import handle_stop_signals
from pclenav_ros.console.auth import add_security_headers, create_auth_middleware
from pclenav_ros.console.commands import CommandRunner
from pclenav_ros.console.image_routes import ImageRoutes
from pclenav_ros.console.live_stream import LiveStream
from pclenav_ros.console.plan import Plan
from pclenav_ros.console.plan_routes import PlanRoutes
from pclenav_ros.console.planning import PlanEditor
from pclenav_ros.console.scene import Scene
from pclenav_ros.console.topic_cache import TopicCache
from pclenav_ros.documents import parse_json
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.formats.anatomy_input import read_anatomy_input
from pclenav_ros.messages.topics import IMAGE_TOPIC
from pclenav_ros.records.store import find_case

if TYPE_CHECKING:
    from pclenav_ros.ros.client import RosClient

_STATIC_DIRECTORY = Path(__file__).parent / "static"
_POLL_PERIOD_S = 0.025
_CASE_POLL_PERIOD_S = 0.1
_NICENESS = 3  # below the nodes' priority, but high enough for a prompt Stop command


def serve_console(
    editor: PlanEditor | None = None,
    namespace: str = "",
    image_topic: str = IMAGE_TOPIC,
    port: int = 0,
    on_poll: Callable[[], None] = lambda: None,
) -> None:
    """Serve until a termination signal arrives, or `on_poll` raises an exception."""
    os.nice(_NICENESS)
    with ExitStack() as stack:
        try:
            listener = stack.enter_context(socket.create_server(("127.0.0.1", port)))
        except OSError as error:
            raise PclenavError(
                ErrorCode.BAD_PARAMETER, f"Cannot listen on port {port} ({error.strerror}); choose another --port."
            ) from None
        stop_event = stack.enter_context(handle_stop_signals())
        ros = None
        if not find_missing_ros_package():
            from pclenav_ros.ros.client import open_ros_client

            ros = stack.enter_context(open_ros_client("console", namespace))
        server = ConsoleServer(ros, image_topic, editor or PlanEditor(), stop_event)
        print(f"Console: http://127.0.0.1:{listener.getsockname()[1]}/#{server.token}", flush=True)
        asyncio.run(server.serve_until_stopped(listener, on_poll))


class ConsoleServer:
    def __init__(
        self, ros: "RosClient | None", image_topic: str, editor: PlanEditor, stop_event: threading.Event
    ) -> None:
        self.token = secrets.token_urlsafe(24)
        self._topics = TopicCache(ros, image_topic)
        self._commands = CommandRunner(ros, self._topics)
        self._editor = editor
        self._stop_event = stop_event
        self._polled = asyncio.Condition()
        self._case: tuple[Scene, StructuresByName] | None = None  # the navigation node's
        self._serialized_case: dict[str, Any] | None = None
        self._case_sha256 = ""
        self._case_error = ""

    async def serve_until_stopped(self, listener: socket.socket, on_poll: Callable[[], None]) -> None:
        runner = web.AppRunner(self._create_app(), access_log=None, shutdown_timeout=0.5)
        await runner.setup()
        await web.SockSite(runner, listener).start()
        case_task = asyncio.create_task(self._track_current_case())
        try:
            while not self._stop_event.is_set():
                with suppress(PclenavError):  # the biopsy log is damaged
                    self._topics.poll_messages()
                async with self._polled:
                    self._polled.notify_all()
                on_poll()
                await asyncio.sleep(_POLL_PERIOD_S)
        finally:
            self._commands.cancel_operation()
            case_task.cancel()
            await runner.cleanup()

    def _create_app(self) -> web.Application:
        middlewares = [create_auth_middleware(self.token), _convert_errors]
        app = web.Application(middlewares=middlewares, client_max_size=1 << 16)
        app.on_response_prepare.append(add_security_headers)
        app.router.add_get("/", _get_index_page)
        app.router.add_static("/static", _STATIC_DIRECTORY)
        app.router.add_get("/api/live", self._stream_state)
        app.router.add_post("/api/command", self._handle_command)
        app.add_routes(ImageRoutes(self._topics, self._find_scene).list_routes())
        app.add_routes(PlanRoutes(self._editor, self._commands).list_routes())
        return app

    async def _track_current_case(self) -> None:
        """Load the navigation node's case from the records directory whenever its hash changes."""
        while True:
            await asyncio.sleep(_CASE_POLL_PERIOD_S)
            registration = self._topics.latest.get("registration")
            if registration and registration.case_sha256 != self._case_sha256:
                await self._load_case(registration.case_sha256)

    async def _load_case(self, sha256: str) -> None:
        self._case = None
        self._serialized_case = None
        self._case_sha256 = sha256
        self._case_error = ""
        try:
            scene = await asyncio.to_thread(lambda: Scene(read_anatomy_input(find_case(sha256))))
        except PclenavError as error:
            self._case_error = str(error)
            self._editor.on_case_changed(None, sha256)
            return
        plan = Plan.from_anatomy(scene.anatomy)
        self._case = scene, plan.structures
        self._serialized_case = {**plan.to_dict(), "scene": scene.description}
        self._editor.on_case_changed(scene, sha256)

    def _find_scene(self, source: str) -> tuple[Scene, StructuresByName]:
        if source == "plan":
            return self._editor.get_scene(), self._editor.plan.structures
        if self._case is None:
            raise PclenavError(ErrorCode.WRONG_STEP, self._case_error or "The navigation node has no case loaded.")
        return self._case

    def _get_state(self) -> dict[str, Any]:
        registration = self._topics.latest.get("registration")
        is_current_case = registration and registration.case_sha256 == self._case_sha256
        return {
            **self._topics.get_snapshot(),
            **self._commands.get_snapshot(),
            "plan": self._editor.get_snapshot(),
            "case": self._serialized_case if is_current_case else None,
            "case_error": self._case_error,
        }

    async def _stream_state(self, request: web.Request) -> web.StreamResponse:
        return await LiveStream(self._topics, self._get_state, self._polled).serve_request(request)

    async def _handle_command(self, request: web.Request) -> web.Response:
        return web.json_response(await self._commands.execute_command(await request.json(loads=parse_json)))


async def _get_index_page(_: web.Request) -> web.StreamResponse:
    return web.FileResponse(_STATIC_DIRECTORY / "index.html")


@web.middleware
async def _convert_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Respond with status 409 to a PclenavError, and with 400 to a malformed request."""
    try:
        return await handler(request)
    except PclenavError as error:
        return web.json_response({"success": False, "message": str(error)}, status=409)
    except (KeyError, ValueError, TypeError):
        raise web.HTTPBadRequest(text="A field of the request is missing or invalid.") from None

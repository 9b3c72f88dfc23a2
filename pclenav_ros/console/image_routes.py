"""The read-only routes: rendered views, stored images and the report."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from aiohttp import web

from pclenav_ros.anatomy.structures import StructuresByName
from pclenav_ros.console.images import encode_mosaic_jpeg
from pclenav_ros.console.request_fields import parse_array, parse_view
from pclenav_ros.console.scene import Scene
from pclenav_ros.console.topic_cache import TopicCache
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.geometry.uncertainty import PoseUncertainty
from pclenav_ros.messages.decode import decode_pose_uncertainty_mm
from pclenav_ros.records.biopsies import get_biopsy_image_path
from pclenav_ros.records.mosaics import get_mosaic_paths
from pclenav_ros.records.store import find_procedure_directory, get_procedure_directory


class ImageRoutes:
    def __init__(self, topics: TopicCache, find_scene: Callable[[str], tuple[Scene, StructuresByName]]) -> None:
        """`find_scene` takes "plan" or "case"."""
        self._topics = topics
        self._find_scene = find_scene
        # With their own threads, slices never wait for ray casting, and commands wait for neither.
        self._slice_executor = ThreadPoolExecutor(1)
        self._skin_executor = ThreadPoolExecutor(1)

    def list_routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/slice", self._get_slice_image),
            web.get("/api/skin", self._get_skin_image),
            web.get("/api/skin_position", self._get_skin_position),
            web.get("/api/mosaic_preview", self._get_mosaic_preview),
            web.get("/api/mosaic", _get_mosaic_image),
            web.get("/api/biopsy", _get_biopsy_image),
            web.get("/api/report", self._get_report),
        ]

    def _get_scene(self, request: web.Request) -> tuple[Scene, StructuresByName]:
        scene, structures = self._find_scene(request.query["source"])
        if scene.description["id"] != int(request.query["scene_id"]):
            raise PclenavError(ErrorCode.WRONG_STEP, "The case has changed since this request; repeat it.")
        return scene, structures

    async def _get_slice_image(self, request: web.Request) -> web.Response:
        scene, structures = self._get_scene(request)
        level, width = parse_array(request.query["window"], (2,)).tolist()
        if not width > 0:
            raise ValueError(f"The window's width is {width}.")
        render = partial(scene.render_slice_jpeg, *parse_view(request.query), (level, width), structures)
        return await _respond_with_jpeg(self._slice_executor, render)

    async def _get_skin_image(self, request: web.Request) -> web.Response:
        scene, structures = self._get_scene(request)
        registration = self._topics.latest.get("registration")
        uncertainty = None
        if "bound" in request.query:
            structures = {}  # they would hide the colors of the bound
            if registration and len(registration.covariance):
                uncertainty = PoseUncertainty(*decode_pose_uncertainty_mm(registration))
        render = partial(scene.render_skin_jpeg, *parse_view(request.query), structures, uncertainty)
        return await _respond_with_jpeg(self._skin_executor, render)

    async def _get_skin_position(self, request: web.Request) -> web.Response:
        ray = (parse_array(request.query[name], (3,)) for name in ("position_mm", "toward_viewer"))
        position_mm = self._get_scene(request)[0].find_skin_position(*ray)
        return web.json_response({"success": True, "position_mm": position_mm.tolist()})

    async def _get_mosaic_preview(self, _: web.Request) -> web.Response:
        return web.Response(body=bytes(self._topics.latest["mosaic_preview"].data), content_type="image/jpeg")

    async def _get_report(self, _: web.Request) -> web.Response:
        html = await asyncio.to_thread(_render_report, self._topics.procedure_name)
        return web.Response(text=html, content_type="text/html")


async def _respond_with_jpeg(executor: ThreadPoolExecutor | None, render: Callable[[], bytes]) -> web.Response:
    jpeg = await asyncio.get_running_loop().run_in_executor(executor, render)
    return web.Response(body=jpeg, content_type="image/jpeg")


def _render_report(procedure_name: str) -> str:
    from pclenav_ros.visualization.report import render_report_html

    directory = get_procedure_directory(procedure_name) if procedure_name else None
    return render_report_html(find_procedure_directory(directory))


async def _get_biopsy_image(request: web.Request) -> web.StreamResponse:
    directory = get_procedure_directory(request.query["procedure"])
    return web.FileResponse(get_biopsy_image_path(directory, int(request.query["number"])))


async def _get_mosaic_image(request: web.Request) -> web.Response:
    paths = get_mosaic_paths(get_procedure_directory(request.query["procedure"]), int(request.query["number"]))
    return await _respond_with_jpeg(None, partial(encode_mosaic_jpeg, paths.image))

"""The routes that edit and save the plan."""

import tempfile
from pathlib import Path

from aiohttp import web

from pclenav_ros.console.commands import CommandRunner, Response
from pclenav_ros.console.planning import PlanEditor
from pclenav_ros.console.request_fields import parse_array
from pclenav_ros.documents import parse_json
from pclenav_ros.errors import ErrorCode, PclenavError
from pclenav_ros.formats.coordinate_systems import CoordinateConvention
from pclenav_ros.geometry.units import BYTES_PER_MB

_AXES_BY_OPTION = {"LPS": None, "RAS": "RAS"}  # for a file without tags
_MAX_UPLOAD_MB = 1000
_UPLOAD_CHUNK_BYTES = 1 << 20


class PlanRoutes:
    def __init__(self, editor: PlanEditor, commands: CommandRunner) -> None:
        self._editor = editor
        self._commands = commands

    def list_routes(self) -> list[web.RouteDef]:
        return [web.post("/api/plan", self._handle_edit), web.post("/api/import", self._handle_import)]

    async def _handle_edit(self, request: web.Request) -> web.Response:
        body = await request.json(loads=parse_json)
        editor = self._editor
        message = ""
        match body["action"]:
            case "set":
                positions_mm = parse_array(body["positions_mm"], (-1, 3))
                editor.set_points(body["collection"], str(body["name"]), positions_mm, bool(body.get("is_new")))
            case "remove":
                editor.remove_item(body["collection"], body["name"])
            case "margin":
                editor.set_margin(body["name"], float(body["margin_mm"]))
            case "name":
                editor.set_case_name(str(body["name"]))
            case "undo":
                editor.undo_edit()
            case "redo":
                editor.redo_edit()
            case "detect":
                await editor.detect_missing_landmarks()
                message = "These positions are estimates. Inspect and correct each before you save the case."
            case "save":
                return web.json_response(await self._save_and_activate_case())
            case action:
                raise KeyError(action)
        return web.json_response({"success": True, "message": message, "landmark_names": list(editor.plan.landmarks)})

    async def _save_and_activate_case(self) -> Response:
        path = await self._editor.save_case()
        print(f"Made {path}", flush=True)
        try:
            response = await self._commands.activate_case(str(path))
        except PclenavError as error:
            response = {"success": False, "message": error.message}
        if response["success"]:
            return {"success": True, "message": "The case is saved, and navigation uses it."}
        return {
            "success": False,
            "message": f"The case is saved, but navigation does not use it. {response['message']}",
        }

    async def _handle_import(self, request: web.Request) -> web.Response:
        """Import the file in the request's body. Its name selects the format, and names a mesh's structure."""
        query = request.query
        file_name = Path(query["file_name"]).name
        convention = CoordinateConvention(_AXES_BY_OPTION[query["axes"]])
        if not 0 < (request.content_length or 0) <= _MAX_UPLOAD_MB * BYTES_PER_MB:
            raise PclenavError(ErrorCode.TOO_LARGE, f"{file_name} is empty, or larger than {_MAX_UPLOAD_MB} MB.")
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, file_name)
            try:
                with path.open("wb") as file:
                    async for chunk in request.content.iter_chunked(_UPLOAD_CHUNK_BYTES):
                        file.write(chunk)
                names = await self._editor.import_file(query["collection"], path, convention)
            except OSError as error:
                raise PclenavError(
                    ErrorCode.OUTPUT_UNWRITABLE, f"Cannot store {file_name}: {error.strerror}."
                ) from None
            except PclenavError as error:
                raise PclenavError(error.code, error.message.replace(f"{directory}/", "")) from None
        return web.json_response({"success": True, "message": f"Imported {', '.join(names)}."})

"""The page's own files. They are read at the start, so that they still match after an upgrade."""

from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from gateway.core.units import UNITS
from gateway.web.answers import response
from gateway.web.sharing import to_json

_STATIC = Path(__file__).with_name("static")
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
    ".txt": "text/plain",
}


def file_routes() -> dict[str, Handler]:
    bodies = {path.name: path.read_bytes() for path in _STATIC.iterdir() if path.suffix in _TYPES}
    units = {unit.name: {"symbol": unit.symbol, "decimals": unit.decimals} for unit in UNITS}
    bodies["units.js"] = b"export const UNITS = %b;\n" % to_json(units)
    bodies["uplot.js"] = (_STATIC / "uplot.min.js").read_bytes() + b"\nexport default uPlot;\n"
    routes = {f"/static/{name}": _fixed(body, Path(name).suffix) for name, body in bodies.items()}
    return routes | {"/": _fixed((_STATIC / "index.html").read_bytes(), ".html")}


def _fixed(body: bytes, suffix: str) -> Handler:
    async def handle(_: web.Request) -> web.Response:
        return response(body, f"{_TYPES[suffix]}; charset=utf-8")

    return handle

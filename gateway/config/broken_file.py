"""What a file with a mistake still says about its state folder, and about who may connect."""

import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from dataclasses import replace
from pathlib import Path
from typing import Any

from gateway.common.networks import as_typed, still_named
from gateway.common.site_files import SiteFiles
from gateway.config import schema
from gateway.config.document import MAX_BYTES, Document, parse_document
from gateway.config.modbus_server import narrowed
from gateway.config.opcua import opcua_settings
from gateway.config.problems import closest
from gateway.config.section import Section
from gateway.config.site import Site, state_dir_of
from gateway.core.errors import InputError
from gateway.modbus.server.settings import ModbusServerSettings
from gateway.opcua.settings import OpcUaSettings

_ACCESS_SETTINGS = re.compile(
    r"(?i)web\b|opcua\.(listen|security|open_to|certificate|private_key)\b"
)
# Without one of these two, nothing is left of a site.
_PLANT = r"""["']?\b(?:buses|meters)["']?\s*:"""
# One of these settings, and its value in double, single or no quotes.
_LINE = re.compile(
    r"""(?i)\b(listen|security|certificate|private_key|state_dir)["']?[^\S\n]*[:：][^\S\n]*"""
    r"""(?:"([^"\n]*)"|'([^'\n]*)'|([^\n,}]*))"""
)
# A bus has an `opcua` and a `security` too, which say nothing about who may connect.
_AN_ADDRESS = r"""[^\S\n]*[^\s,{]*\."""
_OPEN_TO = re.compile(r"(?i)opcua\.open_to\b")
# A letter beyond f tells the name of a setting from a part of an IPv6 address.
_NEXT_SETTING = r"""\b[a-z_]*[g-z][a-z_]*["']?\s*:"""
_OFF = "false", "no", "none", "off"


class BrokenFile:
    """Reads as much as it can: the whole file, or else each top-level setting, or else lines."""

    def __init__(self, path: Path) -> None:
        self._folder = path.absolute().parent
        try:
            content = SiteFiles().read(path, MAX_BYTES)
        except OSError:
            content = b""
        encoding = "utf-16" if content.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) else "utf-8-sig"
        text = content.decode(encoding, errors="replace")
        self._whole = _parsed(text)
        self._text = re.sub(r"(?m)^[ \t]*#.*", "", text)
        indent = min(map(len, re.findall(rf"(?mi)^( *){_PLANT}", self._text)), default=0)
        parts = re.split(rf"(?m)^(?= {{0,{indent}}}[^\s}}\]])", self._text)
        self._parts = [(_meant(part), part) for part in parts]

    @property
    def state_dir(self) -> Path:
        typed = self._read("state_dir")
        if not isinstance(typed, str):
            typed = _lines(self._text).get("state_dir")
        return state_dir_of(typed if isinstance(typed, str) else None, self._folder)

    def access_applied_to(self, kept: Site) -> Site:
        """Who may connect is as this file says, so that nothing it has closed is opened again."""
        if not re.search(rf"(?i){_PLANT}", self._text):
            return kept  # Nothing is left of it, so it says nothing.
        typed = {}
        for setting in ("opcua", "web"):
            if (group := self._group(setting)) is not None:
                typed[setting] = group
        document = Document("", typed, {(): 1}, [])
        top = Section(schema.Top, document, (), typed)
        section, page = top.group("opcua", schema.OpcUa), top.group("web", schema.Web)
        new = opcua_settings(section, self._folder)
        opcua, web = replace(kept.opcua, secure=new.secure), kept.web
        if isinstance(typed.get("opcua"), _Lines):
            # These may not be all of its lines, so what they do not give stays as it ran.
            says_none = str(_lines(self._text).get("security")).lower() == "none"
            opcua = replace(opcua, secure=kept.opcua.secure or not says_none)
        if _holds(section, typed.get("opcua"), "listen"):
            opcua = replace(opcua, listen=new.listen)
        if _holds(section, typed.get("opcua"), "certificate", "private_key"):
            opcua = replace(opcua, certificate=new.certificate, private_key=new.private_key)
        opcua = self._narrowed(opcua)
        if _holds(page, typed.get("web"), "listen"):
            web = page.values.listen if "web" in typed else None
        settings = kept.settings
        if (opcua, web) != (kept.opcua, kept.web):
            settings = {k: text for k, text in settings.items() if not _ACCESS_SETTINGS.match(k)}
            settings |= {k: t for k, t in document.flattened().items() if _ACCESS_SETTINGS.match(k)}
            settings = {k: t for k, t in settings.items() if not _OPEN_TO.match(k)}
            if opcua.open_to:
                settings["opcua.open_to"] = ", ".join(map(as_typed, opcua.open_to))
        return replace(kept, opcua=opcua, web=web, settings=settings)

    def _narrowed(self, opcua: OpcUaSettings) -> OpcUaSettings:
        """Sign and the open addresses stay only where this file still names them."""
        text = re.sub(r"(?m)[ \t]#.*", "", self._text)
        listed = re.search(rf"(?is)\bopen_to\W*?:(.*?)(?:{_NEXT_SETTING}|$)", text)
        signs = re.search(r"(?i)\bsecurity\W*?:\W*(?:sign_and_encrypt\W+)?sign\b", text)
        open_to = still_named(opcua.open_to, listed[1]) if listed else ()
        return replace(opcua, sign=opcua.sign and bool(signs), open_to=open_to)

    def masters_applied_to(self, kept: Site) -> Site:
        """Likewise for the Modbus server. Its blocks stay as they ran."""
        group, server = "modbus_server", kept.modbus_server
        if not server or not re.search(rf"(?i){_PLANT}", self._text):
            return kept
        if (typed := self._group(group)) is None:
            server = None
        else:
            slipped = (re.search(rf"(?is)\b{group}\b.*", part) for _, part in self._parts)
            text = self._part(group) or "".join(found[0] for found in slipped if found)
            server = narrowed(server, text)
            section = Section(schema.ModbusServer, Document("", typed, {(): 1}, []), (), typed)
            if _holds(section, typed, "listen"):
                server = replace(server, listen=section.values.listen)
        return kept if server == kept.modbus_server else _with_modbus_server(kept, server)

    def _group(self, setting: str) -> dict[str, Any] | None:
        """None if the file does not have it."""
        value = self._read(setting)
        if isinstance(value, dict) or value == "":
            return value or {}
        if isinstance(value, str) and value.lower() in _OFF:
            return None
        if part := self._part(setting):
            return _lines(part)
        # It may have slipped into the group above it, or stand within brackets.
        for _, part in self._parts:
            rest = re.search(
                rf"(?is)\b{setting}[\"']?\s*:(?!{_AN_ADDRESS})(.*?)"
                r"(?:\b(?:opcua|web|modbus_server)\b|$)",
                part,
            )
            if rest and (lines := _lines(rest[1])):
                return lines
        return None

    def _read(self, setting: str) -> Any:
        """None unless it is given once, and in valid YAML."""
        data = self._whole or _parsed(self._part(setting))
        values = [value for key, value in data.items() if _meant(key) == setting]
        return values[0] if len(values) == 1 else None

    def _part(self, setting: str) -> str:
        return "".join(part for meant, part in self._parts if meant == setting)


def _with_modbus_server(site: Site, server: ModbusServerSettings | None) -> Site:
    """The audit log must get what runs."""
    outdated = r"(?i)modbus_server\.(listen|allow)" if server else r"(?i)modbus_server\b"
    settings = {key: text for key, text in site.settings.items() if not re.match(outdated, key)}
    if server:
        settings["modbus_server.listen"] = str(server.listen)
        settings["modbus_server.allow"] = ", ".join(map(as_typed, server.allow))
    return replace(site, modbus_server=server, settings=settings)


class _Lines(dict[str, Any]):
    """What could be picked out of a group that is not valid YAML."""


def _lines(text: str) -> _Lines:
    """A setting with two different values gets a list, which is valid for none of them."""
    found = _Lines()
    for key, *quoted_or_not in _LINE.findall(re.sub(r"(?m)[ \t]#.*", "", text)):
        value = "".join(quoted_or_not).strip()
        if found.setdefault(key.lower(), value) != value:
            found[key.lower()] = []
    return found


def _parsed(text: str) -> dict[str, Any]:
    try:
        document = parse_document("", text)
    except InputError:
        return {}
    return document.data if isinstance(document.data, dict) and not document.problems else {}


def _meant(text: str) -> str | None:
    """The top-level setting that it starts with, which may be mistyped."""
    word = re.match(r"\w+", text.lstrip(" \"'"))
    return closest(word[0], schema.Top.parsers) if word else None


def _holds(section: Section[Any], typed: object, *settings: str) -> bool:
    """Whether they are either all right, or all surely left out."""
    if any(map(section.has, settings)):
        return all(setting in section.values.given for setting in settings)
    return not isinstance(typed, _Lines)

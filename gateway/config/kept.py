"""The last file that ran, which stands in when the file on disk is broken."""

import json
from dataclasses import replace
from pathlib import Path

from gateway.common.site_files import KeptFiles, SiteFiles, name_of
from gateway.config.broken_file import BrokenFile
from gateway.config.document import MAX_BYTES
from gateway.config.site import Site, load_site
from gateway.core.errors import InputError

KEPT_NAME = "last-config.json"
_FORMAT = 1


def kept_content(site: Site) -> bytes:
    # Any bytes come back from this unchanged, and a person can still read the text.
    files = {name: data.decode(errors="surrogateescape") for name, data in site.files.items()}
    return json.dumps({"format": _FORMAT, "file": name_of(site.path), "files": files}).encode()


def load_site_or_kept(path: Path) -> Site:
    """The site, or else the last one that ran from this file, with `problem` set.

    Raise the file's own InputError if there is none.
    """
    try:
        return load_site(path)
    except InputError as error:
        broken = BrokenFile(path)
        kept = _load_kept(path, broken.state_dir)
        if not kept:
            raise
        kept = broken.masters_applied_to(broken.access_applied_to(kept))
        return replace(kept, problem=config_problem(path, error))


def config_problem(path: Path, error: Exception) -> str:
    return f"{path} is refused, so its last working version runs. Mend it, and reload.\n{error}"


def has_run(path: Path, state_dir: Path) -> bool:
    """Whether the file is the last one that ran, unchanged. If so, it has no mistake."""
    try:
        return _kept_files(path, state_dir).get(name_of(path)) == SiteFiles().read(path, MAX_BYTES)
    except OSError:
        return False


def meters_counted(site: Site) -> set[str]:
    """Also those that have been taken out of the file since the last start or reload."""
    ran = None if has_run(site.path, site.state_dir) else _load_kept(site.path, site.state_dir)
    return {spec.name for spec in (*site.meters, *(ran.meters if ran else ()))}


def _load_kept(path: Path, state_dir: Path) -> Site | None:
    try:
        site = load_site(path, KeptFiles(_kept_files(path, state_dir)))
    except InputError:
        return None  # The user is told of the file's own mistake.
    return replace(site, state_dir=state_dir)


def _kept_files(path: Path, state_dir: Path) -> dict[str, bytes]:
    """Empty if the copy is missing, damaged or of another file."""
    try:
        kept = json.loads((state_dir / KEPT_NAME).read_bytes())
        if (kept["format"], kept["file"]) != (_FORMAT, name_of(path)):
            return {}
        return {name: text.encode(errors="surrogateescape") for name, text in kept["files"].items()}
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return {}

"""A command's work and output follow its job, and not the size of the site."""

import subprocess
import sys

from click.testing import CliRunner

from gateway.cli.main import main
from gateway.config.kept import KEPT_NAME, kept_content
from gateway.config.site import load_site
from gateway.opcua.access.files import Folders
from tests.benchmarks.mixed_site import MixedSite
from tests.support.sites import PLANT, edited, write_site


def test_check_sums_up_many_balances_and_blocks_unless_asked_for_details(tmp_path):
    config = str(write_site(tmp_path, MixedSite(210).yaml(4840, 8480, 5020)))
    short, long = (CliRunner().invoke(main, ["check", config, *o]) for o in ([], ["--details"]))
    assert len(short.output.splitlines()) < 50
    assert "Balances: 21." in short.output
    assert "210 blocks" in short.output
    assert "Balance Unit-20" in long.output
    assert "FQ-209: wire addresses 3344 to 3359" in long.output


def test_a_file_that_has_run_is_not_built_again_but_an_edited_one_is_checked(tmp_path):
    config = write_site(tmp_path, PLANT)
    site = load_site(config)
    Folders.within(site.state_dir).own.mkdir(parents=True)
    (site.state_dir / KEPT_NAME).write_bytes(kept_content(site))

    def list_users():
        command = sys.executable, "-X", "importtime", "-m", "gateway", "user", "list"
        done = subprocess.run([*command, "--config", config], capture_output=True, text=True)
        assert "There are no users" in done.stdout
        return done.stderr

    assert not {"numpy", "pydantic", "asyncua"} & set(list_users().split())
    write_site(tmp_path, edited(PLANT, ("50 m3/h", "50")))
    assert "is refused, so its last working version runs" in list_users()

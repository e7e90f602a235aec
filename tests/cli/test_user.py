import pytest
from click.testing import CliRunner

from gateway.cli.main import main
from tests.support.opcua import Rig


@pytest.fixture
def _cheap_hashes():
    """Here passwords are hashed at their real cost."""


@pytest.fixture
def rig(tmp_path):
    rig = Rig(tmp_path)
    with rig.folders.in_use():
        yield rig


def user(rig, *arguments, typed=None):
    config = str(rig.folder / "plant.yaml")
    return CliRunner().invoke(main, ["user", *arguments, "--config", config], input=typed)


def test_a_user_is_added_listed_changed_and_removed(rig):
    assert user(rig, "add", "../José", typed="\ufeffcontraseña 1\r\n").stdout == "Added ../José.\n"
    assert rig.users.log_in("../Jose\u0301", "contraseña 1")
    assert user(rig, "list").stdout == "../José\n"
    assert "Changed the password" in user(rig, "add", "../José", typed="another one").stdout
    assert not rig.users.log_in("../José", "contraseña 1")
    assert [path.stat().st_mode & 0o777 for path in rig.folders.users.iterdir()] == [0o600]
    assert user(rig, "remove", "../José").exit_code == 0
    assert "There are no users" in user(rig, "list").stdout


@pytest.mark.parametrize(
    ("arguments", "typed", "message"),
    [
        (["add", "ana"], "short\n", "8 to 128"),
        (["add", "ana"], "", "8 to 128"),
        (["add", "ana"], "long enough".encode("utf-16"), "UTF-8"),
        (["add", "a\nb"], "long enough", "visible characters"),
        (["remove", "ana"], None, 'no user "ana"'),
    ],
)
def test_mistakes_are_named_and_change_nothing(rig, arguments, typed, message):
    result = user(rig, *arguments, typed=typed)
    assert result.exit_code == 2
    assert message in result.stderr
    assert not rig.users.all()

"""Every mistake is told with its line, its cause and its remedy."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gateway.config.document import MAX_BYTES
from gateway.config.site import load_site
from gateway.core.errors import InputError
from gateway.shipped import shipped
from tests.support.sites import PLANT, edited, read_site

MODEL = "    density_model: ammonia\n"
SECOND_BUS = """\
  other:
    tcp: 192.0.2.10
    devices:
      TT-9: {unit_id: 9, points: {temp: {register: 40001, type: int16, unit: degC}}}
meters:"""


def mistakes(folder, text):
    with pytest.raises(InputError) as refusal:
        read_site(folder, text)
    return str(refusal.value).replace(f"{folder}/", "").splitlines()


def test_a_misspelt_setting_gets_one_message(tmp_path):
    assert mistakes(tmp_path, edited(PLANT, ("temperature:", "temprature:"))) == [
        'plant.yaml:16: meters.FQ-101: unknown setting "temprature". Did you mean "temperature"?'
    ]


def test_two_meters_cannot_take_over_one_name(tmp_path):
    text = PLANT + "    formerly: FQ-1\n"
    text += edited(text.partition("meters:\n")[2], ("FQ-101", "FQ-102"))
    (mistake,) = mistakes(tmp_path, text)
    assert 'FQ-102.formerly: FQ-101 takes over "FQ-1" too' in mistake


def test_frozen_after_must_outlast_a_poll(tmp_path):
    text = edited(PLANT, (":502", ":502\n    poll_every: 1 min")) + "    frozen_after: 1 min\n"
    (mistake,) = mistakes(tmp_path, text)
    assert 'frozen_after: bus "skid" is polled every 60 s' in mistake


@pytest.mark.parametrize(
    ("old", "new", "line", "told"),
    [
        ("30001", "100", 8, "does not say which kind of register"),
        ("30001", "holding 100", 8, "needs numbered_from"),
        ("40001", "40000", 12, "does not exist"),
        ("30001", "365536", 8, "past the last register"),
        (" byte_order: CDAB,", "", 8, "byte_order is missing"),
        ("float32", "real", 8, "Use one of: int16"),
        ("unit: m3/h", "unit: kg/h", 15, "already a mass flow"),
        ("scale: 0.1", "scale: 0", 12, "same value for ever"),
        ("scale: 0.1", "scale: 1,5", 12, "point for decimals"),
        ("scale: 0.1", "fault_values: [30,000]", 12, "no separator for thousands"),
        ("scale: 0.1", "fault_values: [65536]", 12, "int16 can never read 65536"),
        ("scale: 0.1", "valid: 0 to 5 barg", 12, "the point is in degC"),
        ("scale: 0.1", "raw_4_20mA: 4 to 20, span: 0 to 9 degC", 12, "already set this"),
        ("unit_id: 2", "unit_id: 1", 10, "FT-101 has unit id 1 too"),
        ("unit_id: 2", "unit_id: 2\n        unit_id: 3", 11, "already given on line 10"),
        ("unit_id: 2", "unit_id: 2\n        Unit_ID: 3", 11, "given twice"),
        ("unit_id: 2", "unit_id: 2\n        profile: nonesuch", 11, "no profile"),
        ("tcp: 192.0.2.10:502", "serial: /dev/ttyS0", 2, "line is missing"),
        ("tcp: 192.0.2.10:502", "serial: /dev/ttyS0\n    line: 9600 7E1", 4, "8 data bits"),
        (":502", ":502\n    rtu_over_tcp: 192.0.2.9", 2, "exactly one"),
        (":502", ":502\n    poll_every: 1", 4, "has no unit"),
        (MODEL, MODEL + "    frozen_after: 10\n", 19, "has no unit"),
        (MODEL, MODEL + "    frozen_after: off\n", 19, 'or write "never"'),
        (MODEL, MODEL + "    frozen_after: 0 s\n", 19, 'from 1 s to 7 d, or "never"'),
        (MODEL, MODEL + "    frozen_after: 10 kg\n", 19, "duration"),
        (MODEL, MODEL + "    formerly: FQ-101\n", 19, "is a name in this file"),
        (MODEL, MODEL + "    formerly: [FQ-1, FQ-2]\n", 19, "single value"),
        ("meters:", SECOND_BUS, 14, 'bus "skid" uses this port too'),
        ("FT-101.flow", "FT-101.flw", 15, 'Did you mean "FT-101.flow"?'),
        ("TT-101.temp", "FT-101.flow", 16, "is a volume flow"),
        ("50 m3/h", "50,5 m3/h", 17, "point for decimals"),
        ("50 m3/h", "", 17, "has no value"),
        ("    max_flow: 50 m3/h\n", "", 14, "max_flow is missing"),
        ("unit: m3/h", "unit: Hz", 14, "k_factor is missing"),
        ("ammonia", "amonia", 18, "ammonia"),
        ("ammonia", "lost.json", 18, "lost.json"),
        (MODEL, "", 14, "density_model is missing"),
        (MODEL, MODEL + "    pressure: 16 bar\n", 19, "gauge or absolute"),
        (MODEL, MODEL + "    pressure: 16.5\n", 19, "has no unit"),
        (MODEL, MODEL + "    pressure: -2 barg\n", 19, "below a vacuum"),
        (MODEL, MODEL + "    pressure: 400 barg\n", 19, "gives no density"),
        (MODEL, MODEL + "opcua: {listen: 4840}\n", 19, "only a port"),
        ("50 m3/h", "30 t/h", 17, "give a volume flow"),
        (", unit: degC", "", 12, "unit: degC"),
        (MODEL, MODEL + "    pressure: 21PT1.p\n", 19, "no point"),
        (MODEL, MODEL + "    water_content: 2 %\n", 19, "from 0 % to 0.5 %"),
        (MODEL, MODEL + "    stale_after: 500 ms\n", 19, "Bad between polls"),
        (MODEL, MODEL + "    meter_factor: 100.2\n", 19, "from 0.5 to 2"),
        (MODEL, MODEL + "    k_factor: 5 pulses/L\n", 19, "not a frequency"),
        (MODEL, MODEL + "    if_temperature_fails: {then_use: 200 degC}\n", 19, "no density"),
        (MODEL, MODEL + "    if_pressure_fails: {hold_for: 1 s}\n", 19, "no pressure is measured"),
        (MODEL, MODEL + "periods: {timezone: Europe/Berln}\n", 19, "Europe/Berlin"),
        (MODEL, MODEL + "opcua: {certificate: a.der}\n", 19, "private_key is missing"),
        (MODEL, MODEL + "---\nweb:\n", 19, "second document"),
        (MODEL, MODEL + 'state_dir: "d:\\0"\n', 19, "NUL character"),
        ("FQ-101:", "Gateway:", 14, "could clash"),
        ("    max_flow", "\tmax_flow", 17, "tab"),
        ("    max_flow", "\u00a0   max_flow", 17, "special space"),
        ("max_flow: ", "max_flow：", 17, "full-width colon"),
        ("max_flow: ", "max_flow:\u00a0", 17, "special space after the colon"),
        ("buses:", "```yaml\nbuses:", 1, "code fence"),
        ("unit: degC}", "unit: degC", 13, "not valid YAML"),
    ],
)
def test_a_mistake_is_told_once_on_its_line(tmp_path, old, new, line, told):
    [message] = mistakes(tmp_path, edited(PLANT, (old, new)))
    assert message.startswith(f"plant.yaml:{line}: ")
    assert told in message


def test_a_substitute_pressure_must_have_a_density(tmp_path):
    transmitter = "unit: degC}\n          p: {register: 40002, type: int16, unit: barg}"
    text = edited(PLANT, ("unit: degC}", transmitter))
    text += "    pressure: TT-101.p\n    if_pressure_fails: {then_use: 400 barg}\n"
    [message] = mistakes(tmp_path, text)
    assert "if_pressure_fails: this gives no density" in message
    assert "at most 312.5 bara" in message


def test_all_mistakes_come_at_once_in_the_order_of_the_file(tmp_path):
    text = edited(
        PLANT,
        ("tcp:", "rtu_over_tcp:"),
        ("unit_id: 1", "unit_id: 0"),
        ("int16", "int17"),
        ("FT-101.flow", "FT-1.flow"),
        ("50 m3/h", "50 gpm"),
        ("ammonia", "amonia"),
    )
    assert [m.split(":")[1] for m in mistakes(tmp_path, text)] == ["6", "12", "15", "17", "18"]


def test_a_serial_port_under_another_name_is_the_same_port(tmp_path):
    (tmp_path / "by-id").symlink_to("/dev/ttyS0")
    text = edited(
        PLANT,
        ("meters:", SECOND_BUS),
        ("tcp: 192.0.2.10:502", "serial: /dev/ttyS0\n    line: 9600 8N1"),
        ("tcp: 192.0.2.10", "serial: by-id\n    line: 9600 8N1"),
    )
    assert "uses this port too" in mistakes(tmp_path, text)[0]


ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(
    f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60)
)


@pytest.mark.parametrize(
    ("content", "told"),
    [
        pytest.param(ALIAS_BOMB, "counting aliases", id="aliases"),
        pytest.param("a: &a [*a]", "not defined", id="cycle"),
        pytest.param("a: " + "[" * 20 + "]" * 20, "nested more than 16 deep", id="depth"),
        pytest.param("a: " + "[" * 100_000, "nest", id="great depth"),
        pytest.param("#" * (MAX_BYTES + 1), "larger than 8 MiB", id="size"),
        pytest.param(PLANT.encode("utf-16"), "Save the file as UTF-8", id="utf-16"),
        pytest.param("# °C\n".encode("cp1252"), "plant.yaml:1: not UTF-8", id="ansi"),
        pytest.param("a: \x1b[2J", "control character", id="control"),
        pytest.param("", "there are no buses", id="empty"),
        pytest.param("- a\n- b\n", "Remove any dashes", id="list"),
    ],
)
def test_an_unreadable_or_oversized_file_is_refused(tmp_path, content, told):
    assert told in mistakes(tmp_path, content)[0]


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"gone\.yaml: No such file"):
        load_site(tmp_path / "gone.yaml")


REFERENCE = (shipped("config") / "reference.yaml").read_text().splitlines()
ODD = st.sampled_from(
    ["", "[]", "{}", "[a, [b]]", "{a: {b: c}}", "~", "-1", "0", "1e400", "é.ü", "0x"]
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, len(REFERENCE) - 1), ODD)
def test_no_odd_value_gives_a_traceback_or_drops_a_meter(tmp_path, index, odd):
    lines = list(REFERENCE)
    lines[index] = f"{lines[index].partition(':')[0]}: {odd}"
    try:
        outcome = len(read_site(tmp_path, "\n".join(lines)).meters)
    except InputError as error:
        outcome = str(error)
    assert outcome == 7 or outcome.startswith(f"{tmp_path}/plant.yaml:")

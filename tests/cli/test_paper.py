import re

import numpy as np
import pytest
from click.testing import CliRunner

from gateway.cli.main import main


def test_equation_8_peaks_at_one_plus_e():
    from gateway.training.paper import equation_8  # It loads scikit-learn.

    values = equation_8(np.array([(0.0, 0.0), (1.0, 0.0), (0.5, 0.5)]))
    assert values == pytest.approx((3.71828, 3.55975, 1.28660), abs=1e-5)


def test_writes_the_tables_and_the_figures(tmp_path):
    result = CliRunner().invoke(main, ["paper", "--quick", "--output", str(tmp_path / "out")])
    assert result.exit_code == 0, result.output
    for name in ("inertia", "convergence", "errors"):
        assert (tmp_path / "out" / f"{name}.png").read_bytes().startswith(b"\x89PNG")
    report = (tmp_path / "out" / "report.md").read_text()
    assert report in result.stdout
    assert len(re.findall(r"^\| ω\d +\| 3\.7", report, re.MULTILINE)) == 5

    def largest_error(method):
        return float(re.search(rf"^\| [^|]*{method} *\| ([\d.]+)", report, re.MULTILINE)[1])

    assert largest_error("PSO-SVR") < 20 < largest_error("Eq. 14") < largest_error("as printed")

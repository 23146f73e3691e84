import shutil

import pytest

import tickwork
from tests.examples.tools import EXAMPLES, python


@pytest.mark.parametrize("folder", ["customer_reports", "scraper"])
def test_the_example_s_own_tests_pass_with_no_configuration(tmp_path, folder):
    shutil.copytree(EXAMPLES / folder, tmp_path, dirs_exist_ok=True)
    assert "3 passed" in python("-m", "pytest", cwd=tmp_path).stdout
    assert not list(tmp_path.glob("*.db"))


def test_a_report_is_subscribed_to_from_another_process(tmp_path):
    script = EXAMPLES / "customer_reports" / "reports.py"
    assert "23:30:00+00:00" in python(script, "acme", "08:30", "Asia/Tokyo", cwd=tmp_path).stdout
    with tickwork.connect(tmp_path / "reports.db").background() as jobs:
        assert [job.name for job in jobs.jobs(tag="reports")] == ["report:acme"]

"""Each page's Python examples run, in order, as one program in an empty folder."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import tickwork

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]

RUNNER = """
import ast, asyncio, pathlib
import __main__
source = pathlib.Path("page.py").read_text()
code = compile(source, "page.py", "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
if (awaited := eval(code, vars(__main__))) is not None:
    asyncio.run(awaited)
"""


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def name(page):
    return page.name


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=name)
def test_the_examples_run(page, tmp_path):
    program = "\n".join(examples(page))
    (tmp_path / "page.py").write_text(program)
    command = [sys.executable, "-c", RUNNER]
    if re.search(r"^(async )?def test_", program, re.MULTILINE):
        (tmp_path / "test_page.py").write_text(RUNNER.replace("vars(__main__)", "globals()"))
        command = [sys.executable, "-m", "pytest", "-q", "--asyncio-mode=auto", "test_page.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
            assert anchor in slugs, f"{target}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[2:] if f"(docs/{page.name})" not in readme] == []


def test_the_reference_has_every_public_name():
    reference = (ROOT / "docs" / "reference.md").read_text()
    assert [name for name in tickwork.__all__ if f"`{name}" not in reference] == []

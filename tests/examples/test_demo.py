import re
import shlex

from tests.examples.tools import EXAMPLES, python


def test_the_demo_tells_its_story(tmp_path):
    """With the Makefile's own commands."""
    makefile = (EXAMPLES.parent / "Makefile").read_text()
    commands = re.findall(r"tickwork (run examples/\S+) --store \S+ (--for [\w.]+)", makefile)
    first, second = (
        python(
            *shlex.split(f"-m tickwork {target} {duration} --store"),
            tmp_path / "demo.db",
            cwd=EXAMPLES.parent,
        )
        for target, duration in commands
    )
    assert first.stderr == second.stderr == ""
    story = first.stdout + second.stdout
    assert "Traceback" not in story and len(story.splitlines()) < 40

    def tells(*parts):
        return re.search(".*".join(map(re.escape, parts)), story, re.DOTALL)

    outage = ("200 OK", "goes down", "ConnectionRefusedError", "off for 1 s", "off for 2 s")
    assert tells(*outage, "is back", "200 OK: recovered"), story
    hang = ("starts at page 1", "Stalled", "> status_line = await reader.readline()")
    assert tells(*hang, "starts at page 4", "all 6 pages are done"), story
    before, after = re.findall(r"remembers (\d+) runs; the report is due at (\S+)", story)
    assert int(before[0]) == 0 < int(after[0])
    # By its run: after a slow restart, the report may have run before the greeting looks.
    assert f"the run due at {before[1]}" in second.stdout
    assert "goes down" not in second.stdout

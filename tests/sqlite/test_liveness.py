"""A node is alive exactly as long as its process, in everyone's eyes."""

import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

from tests.sqlite.helpers import run, spawn, sql
from tests.stores.helpers import alive, get, join, write

ATTEND = "store.open(StillClock(), create=True); join(store, 'other')\n"


@pytest.fixture
def other(path):
    with spawn(path, ATTEND + "print('ready'); sys.stdin.read()") as process:
        assert process.stdout.readline() == "ready\n"
        yield process
        process.kill()


def test_a_node_lives_while_frozen_and_dies_with_its_process(store, other):
    other.send_signal(signal.SIGSTOP)
    assert alive(store) == {"other": True}
    other.kill()
    other.wait()
    assert alive(store) == {"other": False}


def test_two_nodes_in_one_process_come_and_go_apart(path, store, open_store):
    join(store, "one")
    join(second := open_store(path), "two")
    assert alive(second) == alive(store) == {"one": True, "two": True}
    second.close()
    look = "store.open(StillClock(), create=False); print(alive(store))"
    assert run(path, look) == str(alive(store)) == "{'one': True, 'two': False}"


def test_a_link_to_the_file_is_the_same_store(path, tmp_path, other, open_store):
    (tmp_path / "release").mkdir()
    (link := tmp_path / "release" / "linked.db").symlink_to(path)
    assert alive(open_store(link)) == {"other": True}


def test_a_backup_of_the_folder_releases_nothing(path, tmp_path, store):
    join(store)
    for file in tmp_path.glob("*-node-*"):
        shutil.copy(file, tmp_path / "copy")
    assert (
        run(path, "store.open(StillClock(), create=False); print(alive(store)['node'])") == "True"
    )


def test_a_lock_file_that_was_tidied_away_is_made_again(path, store, open_store):
    join(store)
    next(path.parent.glob("*-node-*")).unlink()
    assert alive(store) == alive(open_store(path)) == {"node": True}


def test_another_user_can_read_and_tell_who_is_alive(open_store):
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        store = open_store(path := Path(folder) / "jobs.db")
        umask = os.umask(0o077)
        try:
            join(store)
            run(path, ATTEND + "os._exit(0)")
        finally:
            os.umask(umask)
        look = (
            "become_an_ordinary_user(); store.open(StillClock(), create=False); print(alive(store))"
        )
        assert run(path, look) == "{'node': True, 'other': False}"


def test_nothing_is_left_after_crashes_and_a_clean_exit(path, store, other):
    other.kill()
    other.wait()
    write(store, lambda tx: tx.drop_node("other"))
    assert not list(path.parent.glob("*-node-*"))
    run(path, "store.open(StillClock(), create=True); store.attend('x', 1, None); os._exit(0)")
    (path.parent / "jobs.db-node-notes").write_text("not ours")
    join(store)
    store.close()
    assert sorted(os.listdir(path.parent)) == ["jobs.db", "jobs.db-node-notes"]


def test_a_forked_child_does_not_keep_its_dead_parent_alive(path, store):
    code = "if os.fork() == 0: print('forked')\nsys.stdin.read()"
    with spawn(path, ATTEND + code) as parent:
        parent.stdout.readline()
        assert alive(store) == {"other": True}
        parent.kill()
        parent.wait()
        assert alive(store) == {"other": False}


def test_a_forked_child_that_closes_does_not_release_its_parent(path, store):
    code = """
if os.fork() == 0:
    print(alive(store)); store.close(); sys.exit()
os.wait(); put(store, row("after")); print("ready"); sys.stdin.read()"""
    with spawn(path, ATTEND + code) as parent:
        assert parent.stdout.readline() == "{'other': True}\n"
        assert parent.stdout.readline() == "ready\n"
        assert alive(store) == {"other": True}
        assert get(store, "after")


def test_what_a_forked_child_writes_outlasts_its_parents_close(path):
    """With an inherited connection, the parent would delete the log that the child writes to."""
    code = """
from_child, to_parent = os.pipe(); from_parent, to_child = os.pipe()
if os.fork() == 0:
    own = locate(path); own.open(StillClock(), create=False); put(own, row("before"))
    os.write(to_parent, b"."); os.read(from_parent, 1)
    put(own, row("after")); os._exit(0)
os.read(from_child, 1); store.close(); os.write(to_child, b"."); os.wait()"""
    run(path, ATTEND + code)
    assert sql(path, "SELECT name FROM tickwork_jobs ORDER BY id") == [("before",), ("after",)]


def test_forks_in_the_middle_of_transactions_harm_nothing(path):
    code = """
import threading, warnings
warnings.simplefilter("ignore")
writer = threading.Thread(target=lambda: [put(store, row(f"parent {n}")) for n in range(300)])
writer.start()
for n in range(20):
    if os.fork() == 0:
        put(store, row(f"child {n}")); store.close(); os._exit(0)
    assert os.wait()[1] == 0
writer.join()"""
    run(path, ATTEND + code)
    assert sql(path, "SELECT count(*) FROM tickwork_jobs") == [(320,)]
    assert sql(path, "PRAGMA integrity_check") == [("ok",)]

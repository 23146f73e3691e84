import json
import random
from itertools import product

from tests.stores.helpers import AWKWARD_TEXTS, edit, names, put, read, row, write
from tickwork._stores.protocol import Selection


def page(store, limit=1000, **conditions):
    return names(read(store, lambda tx: tx.page(Selection(**conditions), limit)))


def test_pages_follow_code_points_and_miss_nothing(store):
    put(store, *map(row, AWKWARD_TEXTS))
    found = page(store, 3)
    while more := page(store, 3, after=found[-1]):
        found += more
    assert found == sorted(AWKWARD_TEXTS)


def test_a_prefix_is_plain_text(store):
    every = sorted({text + end for text in AWKWARD_TEXTS for end in ("", "x", "\U0010ffff")})
    put(store, *map(row, every))
    for prefix in [*AWKWARD_TEXTS, "", "%", "_", "a", "c", "\\", "*", "case\U0010ffff"]:
        assert page(store, prefix=prefix) == [name for name in every if name.startswith(prefix)]


def test_tags_follow_edits_and_deletion(store):
    put(store, row("a", tags='["x","y"]'), row("b", tags='["xy"]'), row("c"))
    edit(store, "a", "rewrite", tags='["y","z"]')
    edit(store, "b", "rewrite", tags=None)
    edit(store, "c", "rewrite", tags='["z"]')
    assert [page(store, tag=tag) for tag in ("x", "xy", "y", "z")] == [[], [], ["a"], ["a", "c"]]
    write(store, lambda tx: tx.delete(list(tx.load(["a"]))))
    put(store, row("a"))
    assert page(store, tag="z") == ["c"]


def test_conditions_combine(store):
    chance = random.Random(1)
    rows = [
        row(
            f"{chance.choice('abc')}{n}",
            tags=json.dumps(chance.sample(["x", "y", "z"], chance.randint(1, 2))),
            standing=chance.choice(["scheduled", "paused", "failed"]),
            owner=chance.choice([None, "one", "two"]),
            lane=chance.choice(["p", 'q"', "r"]),
            due_at=chance.choice([None, 1, 2]),
        )
        for n in range(150)
    ]
    put(store, *rows)
    choices = [None, "a5", "b2"], [None, "b"], [None, "x"], [None, "scheduled", "paused"], [0, 1]
    some_lanes = [None, frozenset(), frozenset(["p", 'q"'])]
    for after, prefix, tag, standing, owned, lanes in product(*choices, some_lanes):
        expected = sorted(
            each.name
            for each in rows
            if each.name > (after or "")
            and each.name.startswith(prefix or "")
            and (tag is None or tag in json.loads(each.tags))
            and standing in (None, each.standing)
            and (each.owner or not owned)
            and (lanes is None or (each.lane in lanes and each.due_at))
        )
        selection = Selection(after, prefix, tag, standing, bool(owned), lanes)
        assert page(store, 7, **selection._asdict()) == expected[:7], selection

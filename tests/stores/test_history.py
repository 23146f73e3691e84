from tests.stores.helpers import AWKWARD_TEXTS, entry, put, read, record, row, write
from tickwork._jobs.limits import error_text


def history(store, name=None, limit=100):
    return read(store, lambda tx: tx.history(name, limit))


def numbers(store, name=None):
    return [each[1] for each in history(store, name)]


def test_the_last_recorded_comes_first(store):
    put(store, row("a"), row("b"))
    entries = [entry("b", 8), entry("a", 1, "boom"), entry("b", 9), entry("a", 2)]
    record(store, *entries[:3])
    record(store, entries[3])
    assert history(store) == entries[::-1]
    assert history(store, limit=3) == entries[:0:-1]
    assert history(store, "a") == [entries[3], entries[1]]
    assert history(store, "b", 1) == [entries[2]]
    assert history(store, "nobody") == []


def test_error_text_stays_text(store):
    put(store, row("a"))
    texts = [*AWKWARD_TEXTS, "nul \x00, half \ud800, \x1b[31m\r\n", "🕰" * 100_000]
    entries = [entry("a", n, error_text(text)) for n, text in enumerate(texts)]
    record(store, *entries)
    assert history(store, "a") == entries[::-1]


def test_trim_cuts_only_the_jobs_named(store):
    put(store, *map(row, "abcd"))
    record(store, *(entry(name, n) for n in range(1, 5) for name in "abc"))
    write(store, lambda tx: (tx.load(["a", "b", "d"]), tx.trim([("a", 2), ("b", 9), ("d", 1)])))
    assert [numbers(store, name) for name in "abcd"] == [[4, 3], [], [4, 3, 2, 1], []]


def test_trim_total_forgets_the_oldest_a_few_at_a_time(store):
    put(store, row("a"), row("b"))
    record(store, *(entry("ab"[n % 2], n) for n in range(10)))
    write(store, lambda tx: tx.trim_total(10, 5))
    assert len(numbers(store)) == 10
    write(store, lambda tx: tx.trim_total(3, 5))
    assert numbers(store) == [9, 8, 7, 6, 5]
    write(store, lambda tx: tx.trim_total(3, 5))
    assert (numbers(store, "a"), numbers(store, "b")) == ([8], [9, 7])


def test_a_busy_job_does_not_push_out_a_rare_ones_history(store):
    put(store, row("rare"), row("busy"))
    record(store, entry("rare", 1), *(entry("busy", n) for n in range(1, 50)))
    write(store, lambda tx: (tx.load(["busy"]), tx.trim([("busy", 47)]), tx.trim_total(3, 100)))
    assert numbers(store) == [49, 48, 1]


def test_history_goes_with_its_job(store):
    put(store, row("a"), row("b"))
    record(store, entry("a", 1), entry("b", 2))
    write(store, lambda tx: tx.delete(list(tx.load(["b"]))))
    put(store, row("c"), row("b"))
    assert history(store, "b") == history(store, "c") == []
    assert history(store) == [entry("a", 1)]

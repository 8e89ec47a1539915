import pytest

from harness.benches.data_isolation import _compare
from harness.model.markers import State

SENT = {f"doc{doc:04}.txt": doc % 2 for doc in range(6)} | {"warmup000.txt": 0, "warmup001.txt": 1}


def state(pipe, *docs):
    items = ["warmup.txt" if pipe is None else f"warmup{pipe:03}.txt"]
    items += [f"doc{doc:04}.txt" for doc in docs]
    return State(pid=0, n=len(items), items=",".join(items))


@pytest.mark.parametrize(
    ("states", "lost", "duplicated", "leaked"),
    [
        ([state(0, 0, 2, 4), state(1, 1, 3, 5)], [], [], []),
        ([state(0, 0, 4), state(1, 1, 3, 5)], [2], [], []),
        ([state(0, 0, 2, 4)], [1, 3, 5], [], []),
        ([state(0, 0, 2, 2, 4), state(1, 1, 3, 5)], [], [2], []),
        ([state(0, 0, 2, 4, 3), state(1, 1, 3, 5)], [], [3], [3]),
        ([state(0, 1, 3, 5), state(1, 0, 2, 4)], [], [], [0, 1, 2, 3, 4, 5]),
        ([state(None, 0, 2, 4, 5), state(None, 1, 3)], [], [], [5]),
        ([state(0, 0, 2, 4, 98), state(1, 1, 3, 5)], [], [], [98]),
    ],
)
def test_the_very_documents_are_listed(states, lost, duplicated, leaked):
    found = _compare(states, SENT, imported=True)
    listed = [sorted(int(name[3:7]) for name in names) for names in vars(found).values()]
    assert listed == [lost, duplicated, leaked]


def test_a_warm_up_counts_as_a_document_only_in_our_own_runs():
    states = [state(0, 0, 2, 4), state(None, 1, 3, 5)]
    ours = _compare(states, SENT, imported=False)
    assert (ours.lost, ours.leaked) == ({"warmup001.txt"}, {"warmup.txt"})
    assert not any(vars(_compare(states, SENT, imported=True)).values())

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from authroute.arrays import recent_set as recent
from authroute.arrays import table as tables
from authroute.arrays.hashing import mix

ROW = tables.row_type([("count", "i8")])


def key(number):
    return np.uint64(mix(number, 0))


@given(st.lists(st.tuples(st.integers(0, 150), st.integers(0, 9)), min_size=200, max_size=600))
def test_a_table_agrees_with_a_dict_on_what_it_keeps_and_survives_reindexing(writes):
    table, model = tables.new_table(ROW, 50), {}
    for node, cell in writes:
        if not tables.find_node(table, key(node)):
            model[node] = {}
        table.rows["count"][
            tables.touch_cell(table, tables.touch_node(table, key(node)), key(cell))
        ] += 1
        model[node][cell] = model[node].get(cell, 0) + 1
    for each in (table, tables.table_over(table.rows.copy(), int(table.header["used"][0]), 50)):
        kept = {node: row for node in model if (row := tables.find_node(each, key(node)))}
        assert len(kept) == each.header["keys"][0] == min(len(model), 50)
        assert writes[-1][0] in kept
        for node, row in kept.items():
            counts = [
                each.rows["count"][tables.find_cell(each, row, key(cell))] for cell in range(10)
            ]
            assert counts == [model[node].get(cell, 0) for cell in range(10)]


@given(st.integers(1, 40), st.lists(st.integers(0, 99), unique=True))
def test_recent_holds_exactly_the_latest(capacity, numbers):
    ring, copy = recent.new_recent(capacity), recent.new_recent(capacity)
    for number in numbers:
        recent.remember(ring, key(number), bool(number % 2))
    copy.digests[:], copy.added[:] = ring.digests, ring.added
    recent.relink(copy)
    for each in (ring, copy):
        slots = {n: slot for n in range(100) if (slot := recent.find(each, key(n))) >= 0}
        assert slots.keys() == set(numbers[-capacity:])
        assert all(recent.flag_at(each, slot) == n % 2 for n, slot in slots.items())

from authroute.routing import repeats
from authroute.routing.repeats import Repeats
from tests.desk import Desk


def test_an_answer_lasts_ten_minutes_across_rings_and_memory_follows_the_rate():
    memory = Repeats(capacity=200_000)
    desk = Desk("strategy = 'thompson'", repeats=memory)
    minutes = []
    for minute in range(40):
        payments = desk.payments(8000)
        minutes.append((payments.copy(), desk.decide(payments)))
        desk.tell("Ab" * 3 if minute % 2 else "aB" * 3)
        for age, is_kept in (10, True), (12, False):
            if minute >= age:
                old, before = minutes[minute - age]
                again = old[:100].copy()
                again["time"] = desk.now
                assert desk.decide(again) == before[:100] or not is_kept
                assert set(again["is_repeat"]) == {is_kept}
        desk.now += 60
    held = sum(ring.added[0] for ring in memory.rings().values())
    assert held < 2.3 * repeats.REPEAT_S / 60 * 8000 and memory.dump()["number"] > 2

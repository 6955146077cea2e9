"""Place: a line that is remembered for an object at one call, and shown at another."""

import asyncio
import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

import tracer
from tests.support import Node, blamed_line, caught, evaluate, lines_of, note_of, warns_once

RELEASED = tracer.Place("The lease was released here:")
TAKEN = tracer.Place("The lease was taken here:")


class Lease:
    is_held = True

    def release(self):
        self.is_held = False

    def renew(self):
        self.is_held = True

    def use(self, error=LookupError):
        raise error


class Slotted:
    __slots__ = ()
    is_held = True


def take():
    return Lease()


@pytest.fixture(autouse=True)
def leases():
    probes = [
        TAKEN.remembered_at(f"{__name__}:take", "return"),
        RELEASED.remembered_at(f"{__name__}:Lease.release", when=lambda lease: lease.is_held),
        RELEASED.forgotten_at(f"{__name__}:Lease.renew"),
        RELEASED.shown_at(f"{__name__}:Lease.use", raising=LookupError, label="a use"),
        TAKEN.shown_at(f"{__name__}:Lease.use", raising=LookupError, label="a use"),
    ]
    with tracer.trace(adapters=["default", tracer.Adapter("leases", probes)]):
        yield


def callers(error):
    return {heading: lines_of(origin)[-2] for heading, origin in tracer.explain(error).related.items()}


def test_the_call_that_did_it_is_shown():
    lease = Lease()
    lease.release()  # first
    lease.release()  # again
    error = caught(lease.use)
    assert callers(error) == {RELEASED.heading: "lease.release()  # first"}
    assert note_of(error).startswith("\nThe failing operation is a use.\nThe lease was released here:")


def test_other_objects_other_errors_and_forgotten_lines_get_no_note():
    lease = Lease()
    lease.release()
    assert tracer.explain(caught(Lease().use)) is None
    assert tracer.explain(caught(lease.use, ValueError)) is None
    lease.renew()
    assert tracer.explain(caught(lease.use)) is None


def test_two_places_are_both_shown():
    lease = take()
    lease.release()
    assert callers(caught(lease.use)) == {
        RELEASED.heading: "lease.release()",
        TAKEN.heading: "lease = take()",
    }


def test_the_op_that_fails_is_named_beside_the_place():
    lease = Lease()
    lease.release()
    node = Node(lease.use)
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(lease.use)
    for error, line in [
        (caught(evaluate, node), "node = Node(lease.use)"),
        (job.exception(), "job = pool.submit(lease.use)"),
    ]:
        assert blamed_line(error) == line
        assert callers(error) == {RELEASED.heading: "lease.release()"}


def test_a_place_joins_the_report_on_an_op():
    lease = Lease()
    lease.release()
    error = caught(evaluate, Node({}.popitem))
    line = blamed_line(error)
    caught(lease.use, error)
    assert (blamed_line(error), list(callers(error))) == (line, [RELEASED.heading])


def test_a_record_goes_with_its_object():
    gc.collect()
    lease, before = Lease(), len(RELEASED)
    lease.release()
    alive = weakref.ref(lease)
    del lease
    assert (alive(), len(RELEASED)) == (None, before)


def test_an_object_that_takes_no_weak_reference_is_warned_of():
    with warns_once("Slotted objects cannot carry an origin"):
        caught(Lease.release, Slotted())


def test_bad_descriptions():
    with pytest.raises(ValueError, match="ends in 'here:'"):
        tracer.Place("Released")
    with pytest.raises(ValueError, match="names no object"):
        RELEASED.remembered_at("leases:release", "self[0]")
    with pytest.raises(ValueError, match="has no result"):
        RELEASED.shown_at("leases:use", "return", raising=KeyError, label="a use")
    with pytest.raises(TypeError, match="a test of the object"):
        RELEASED.forgotten_at("leases:renew", when="is_held")


def test_a_task_does_not_get_the_place_of_an_earlier_one_from_its_line():
    async def use(lease):
        lease.use()

    async def main(leases):
        return await asyncio.gather(*map(use, leases), return_exceptions=True)

    leases = [Lease() for _ in range(5)]
    leases[0].release()
    leases[3].release()
    places = [list(callers(error).values()) for error in asyncio.run(main(leases))]
    assert places == [["leases[0].release()"], [], [], ["leases[3].release()"], []]

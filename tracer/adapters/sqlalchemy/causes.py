"""From an object and its columns to the lines that gave them their values, or asked for its deletion."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

from ... import Origin
from .records import BY_FLUSH, State, changes_of, may_have_changed_unseen, where_assigned, where_made
from .schema import takes_no_container


class Candidate(NamedTuple):
    """A line that may have caused the failure, and the note's name for what it did."""

    origin: Origin | None  # None if that line was not seen
    label: str


class Link(NamedTuple):
    """An object in a relationship of its owner."""

    owner: State
    relationship: Any
    member: State | None
    change: str  # "added", "deleted" or "unchanged", since the last flush


UNKNOWN = Candidate(None, "a change that was not traced")
IN_PLACE = Candidate(None, "a change in place")


def class_of(state: State) -> str:
    return str(state.class_.__name__)


def making(state: State) -> Candidate:
    return Candidate(where_made(state), f"the new {class_of(state)}")


def linking(link: Link) -> Candidate:
    owner, relationship, member, change = link
    origin = None
    if relationship.uselist or change == "deleted":
        origin = changes_of(owner).linked.get(relationship.key, {}).get(id(member.obj() if member else None))
    if origin is None and not relationship.uselist:
        (origin,) = where_assigned(owner, relationship.key) or (None,)
    if origin is None and owner.key is None:
        return making(owner)
    return Candidate(origin, f"the change to {class_of(owner)}.{relationship.key}")


class Flush:
    """A flush that has just failed. Only the history of its objects is read, so nothing is loaded."""

    def __init__(self, unit_of_work: Any) -> None:
        self._work = unit_of_work

    def deletes(self, state: State) -> bool:
        return bool(self._work.is_deleted(state))

    def saving(self, state: State, columns: dict[str, Any]) -> list[Candidate]:
        """The lines behind these columns, which are given by attribute."""
        candidates = [each for key, column in columns.items() for each in self._behind(state, key, column)]
        unseen = [column for key, column in columns.items() if may_have_changed_unseen(state, key)]
        if not all(map(takes_no_container, unseen)):
            candidates.append(IN_PLACE)
        return candidates or [making(state) if state.key is None else UNKNOWN]

    def saved(self) -> list[State]:
        return [state for state in self._work.states if not self.deletes(state)]

    def deleted(self) -> list[State]:
        return [state for state in self._work.states if self.deletes(state)]

    def deleting(self, state: State, seen: frozenset[State] = frozenset()) -> list[Candidate]:
        if state in self._work.session._deleted:
            return [Candidate(changes_of(state).deleted, f"the deletion of {class_of(state)}")]
        candidates = []  # it is an orphan, or goes with one
        for link in self._by_member.get(state, ()):
            cascade = link.relationship.cascade
            if link.change == "deleted" and cascade.delete_orphan:
                candidates.append(linking(link))
            elif cascade.delete and self.deletes(link.owner) and link.owner not in seen:
                candidates += self.deleting(link.owner, seen | {state})
        return candidates or [UNKNOWN]

    def links_of(self, owner: State) -> list[Link]:
        return self._by_owner.get(owner, [])

    def new_links_of(self, owner: State) -> list[Link]:
        """The new links that decide the order of rows, even if the flush has not come to them yet."""
        return [
            Link(owner, relationship, member, "added")
            for key, relationship in owner.mapper.relationships.items()
            if key in owner.committed_state
            and not (relationship.post_update or relationship.viewonly or relationship.secondary is not None)
            for member in self._added_to(owner, relationship)
        ]

    def _added_to(self, owner: State, relationship: Any) -> list[State | None]:
        if relationship.uselist:
            return list(self._work.get_attribute_history(owner, relationship.key).added)
        # Asking for the history of a single object would query the database for the one that it replaced.
        member = owner.dict.get(relationship.key)
        if member is None or member is owner.committed_state[relationship.key]:
            return []
        return [getattr(member, "_sa_instance_state", None)]

    def relating(self, state: State, column: Any, is_blank: bool) -> list[Candidate]:
        """Why the flush filled this foreign key, or blanked it."""
        candidates = []
        for link in _writing(column, "MANYTOONE", self.links_of(state)):
            if link.change != "unchanged":
                candidates.append(linking(link))
        for link in _writing(column, "ONETOMANY", self._by_member.get(state, ())):
            if link.change == ("deleted" if is_blank else "added"):
                candidates.append(linking(link))
            elif is_blank and self.deletes(link.owner):
                candidates += self.deleting(link.owner)
        return candidates or [UNKNOWN]

    def _behind(self, state: State, key: str, column: Any) -> list[Candidate]:
        origins = where_assigned(state, key)
        if origins == BY_FLUSH:
            return self.relating(state, column, state.dict.get(key) is None)
        if origins is None:
            return [making(state) if state.key is None else UNKNOWN]
        candidates = [Candidate(origin, f"the assignment to {class_of(state)}.{key}") for origin in origins]
        if state.key is None and key not in state.committed_state:
            candidates.append(making(state))  # the assignment is from an earlier flush, and may be undone
        return candidates

    @cached_property
    def links(self) -> list[Link]:
        links = []
        for key, cached in list(self._work.attributes.items()):
            if type(key) is not tuple or len(key) != 3 or key[0] != "history":
                continue
            _, owner, name = key
            relationship, history = owner.mapper.relationships.get(name), cached[1]
            if relationship is not None:
                for change in ("added", "deleted", "unchanged"):
                    links += [
                        Link(owner, relationship, member, change) for member in getattr(history, change)
                    ]
        return links

    @cached_property
    def _by_owner(self) -> dict[State, list[Link]]:
        return _grouped(self.links, "owner")

    @cached_property
    def _by_member(self) -> dict[State, list[Link]]:
        return _grouped(self.links, "member")


def _grouped(links: list[Link], field: str) -> dict[State, list[Link]]:
    groups: dict[State, list[Link]] = {}
    for link in links:
        groups.setdefault(getattr(link, field), []).append(link)
    return groups


def _writing(column: Any, direction: str, links: Iterable[Link]) -> Iterable[Link]:
    """The links whose relationship keeps its foreign key in this column."""
    for link in links:
        written = (target for _, target in link.relationship.synchronize_pairs)
        if link.relationship.direction.name == direction and any(each is column for each in written):
            yield link

"""One room's day."""

from bisect import bisect_left, insort

from bookings.spans import Span, merge

OPENING_HOURS = Span(8 * 60, 18 * 60)


class RoomTakenError(Exception):
    pass


class Schedule:
    def __init__(self) -> None:
        self.bookings: list[Span] = []

    @classmethod
    def imported(cls, bookings: list[Span]) -> "Schedule":
        """Take over another system's bookings. They may overlap, and each is still billed."""
        schedule = cls()
        schedule.bookings = sorted(bookings)
        return schedule

    def free_slots(self) -> list[Span]:
        slots, start = [], OPENING_HOURS.start
        for busy in merge(self.bookings):
            if busy.start > start:
                slots.append(Span(start, busy.start))
            start = max(start, busy.end)
        if start < OPENING_HOURS.end:
            slots.append(Span(start, OPENING_HOURS.end))
        return slots

    def book(self, span: Span) -> None:
        if not self._is_free(span):
            raise RoomTakenError(f"The room is taken during {span}.")
        insort(self.bookings, span)

    def cancel(self, span: Span) -> None:
        self.bookings.remove(span)

    def _is_free(self, span: Span) -> bool:
        index = bisect_left(self.bookings, span)
        return not any(span.overlaps(other) for other in self.bookings[max(0, index - 1) : index + 1])

"""Figures for the monthly report."""

from bookings.schedule import OPENING_HOURS, Schedule
from bookings.spans import merge


def billed_minutes(schedule: Schedule) -> int:
    return sum(span.minutes for span in schedule.bookings)


def occupancy(schedule: Schedule) -> float:
    """The share of the day for which the room is in use."""
    return sum(span.minutes for span in merge(schedule.bookings)) / OPENING_HOURS.minutes

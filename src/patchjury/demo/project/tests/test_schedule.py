import unittest

from bookings.reports import billed_minutes, occupancy
from bookings.schedule import RoomTakenError, Schedule
from bookings.spans import Span


class ScheduleTest(unittest.TestCase):
    def test_free_slots_lie_between_bookings(self):
        day = Schedule.imported([Span(540, 600), Span(570, 660)])
        self.assertEqual(day.free_slots(), [Span(480, 540), Span(660, 1080)])

    def test_a_clash_is_refused(self):
        day = Schedule.imported([Span(540, 600)])
        with self.assertRaises(RoomTakenError):
            day.book(Span(570, 630))

    def test_bookings_may_touch(self):
        day = Schedule.imported([Span(540, 600)])
        day.book(Span(600, 660))
        self.assertEqual(billed_minutes(day), 120)

    def test_occupancy_counts_shared_time_once(self):
        self.assertEqual(occupancy(Schedule.imported([Span(480, 720), Span(600, 780)])), 0.5)

"""Meeting-room schedules."""

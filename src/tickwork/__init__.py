from tickwork._schedules.cron import cron as cron
from tickwork._schedules.recurrence import rrule as rrule

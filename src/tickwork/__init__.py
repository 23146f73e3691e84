from tickwork._schedules.cron import cron as cron
from tickwork._schedules.recurrence import rrule as rrule
from tickwork._time.clock import now as now
from tickwork._time.wheel import Timer as Timer
from tickwork._time.wheel import TimerWheel as TimerWheel

_target_: zerodl.schedules.constant

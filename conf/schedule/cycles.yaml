_target_: zerodl.schedules.cycles
cycles: 4

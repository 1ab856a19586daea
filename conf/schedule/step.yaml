_target_: zerodl.schedules.step
stages: 3
factor: 0.1

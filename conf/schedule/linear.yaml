_target_: zerodl.schedules.linear
final: 0.0

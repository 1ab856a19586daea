_target_: zerodl.schedules.cosine
final: 0.0

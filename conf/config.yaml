# What an experiment is composed into. `zerodl run --help` lists the keys and their defaults.
defaults:
  - _self_
  - init: null
  - optimizer: null
  - net: null
  - loss: null
  - schedule: null
  - experiment: null

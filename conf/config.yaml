# What an experiment is composed into. `zerodl run --help` lists the keys and their defaults.
defaults:
  - _self_
  - init: null
  - optimizer: null
  - loss: null
  - experiment: null

_target_: zerodl.nets.table
waves: 4  # For each column.

"""What would let a model score well without having learned: identifiers, copies and give-away columns."""

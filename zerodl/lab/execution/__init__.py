"""From specs to results: resolve, look up in the store, stack, train. Nothing here prints or draws."""

"""Which NumPy calls can be deferred, and the nodes that they become."""

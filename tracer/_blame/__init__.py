"""From an adapter's Blame to the one Report that an exception ends up with."""

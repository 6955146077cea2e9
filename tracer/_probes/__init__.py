"""From the description of an engine to events on its code."""

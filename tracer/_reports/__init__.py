"""From a failed op to the text that a person reads."""

"""Plans a program, runs it, and tells the tracer which op failed."""

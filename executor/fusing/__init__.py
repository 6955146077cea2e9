"""`fuse`: ordinary NumPy code, whose elementwise ops wait for each other and then run in blocks."""

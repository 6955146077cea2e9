"""`fuse`: compiles a function again, with a faster route beside each of its elementwise expressions."""

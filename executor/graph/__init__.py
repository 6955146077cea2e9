"""What a program builds: nodes, the bodies of graph functions, and handles on them."""

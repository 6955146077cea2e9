"""`fuse`: compiles a function again, with a faster route beside each of its elementwise expressions.

Where that route is not taken, it still costs up to 0.5 microseconds for each small operand, and about 60 for
an expression on a large array with too little work. So a statement that was not fused 16 times in a row is
tried less often.

Under the NaN check each op goes through `checked` instead. A result may then have another memory order, and
NaNs that are already in the operands are not reported.

An expression that warns is computed twice, unless `np.errstate` ignores the cause. A `RecursionError` comes
two calls sooner.
"""

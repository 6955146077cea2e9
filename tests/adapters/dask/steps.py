"""What the tests run as tasks. Workers import this, so it must not import the tracer."""


def boom(*args, **keywords):
    raise ValueError("boom")


def same(value):
    return value

"""Runs a program, and compares its report with the planted line."""

import tracer

from .programs import Program, fill

BAD = ("wrong", "missing")


def outcome(database, source, path):
    """The exception that the program ends in, or None."""
    path.write_text(source)
    namespace = {}
    exec(compile(source, str(path), "exec"), namespace)
    database.empty()
    database.run(fill)
    try:
        database.run(namespace["program"])
    except Exception as error:
        return error
    return None


def verdict_on(seed, database, folder, with_control=True):
    """Call it while tracing. The control shows that nothing but the planted line fails."""
    program, path = Program(seed), folder / f"program_{seed}.py"
    if with_control and outcome(database, program.sound, folder / f"control_{seed}.py"):
        return "unsound"
    error = outcome(database, program.broken, path)
    if error is None:
        return "no failure"
    report = tracer.explain(error)
    if report is None:
        return "missing"
    if (str(path), program.culprit) in [origin.location() for origin in report.origins]:
        return "certain" if report.certain else "candidates"
    return "among those not shown" if report.to_dict()["omitted"] else "wrong"

"""Runs Django's own tests from the top folder of its source, and writes their outcomes as JUnit XML.

python django_runner.py RESULTS LABEL...
"""

import runpy
import sys
from pathlib import Path
from xml.etree import ElementTree

from django.test.runner import DiscoverRunner
from django.test.utils import iter_test_cases


class Runner(DiscoverRunner):
    def run_suite(self, suite, **options):
        cases = {test.id(): [] for test in iter_test_cases(suite)}
        result = super().run_suite(suite, **options)
        for mark, tests in [
            ("failure", result.failures),
            ("error", result.errors),
            ("skipped", result.skipped),
        ]:
            for test, _ in tests:
                cases.setdefault(getattr(test, "test_case", test).id(), []).append(mark)  # past a subtest
        root = ElementTree.Element("testsuite")
        for name, marks in cases.items():
            ElementTree.SubElement(root, "testcase", name=name).extend(map(ElementTree.Element, marks))
        ElementTree.ElementTree(root).write(RESULTS)
        return result


if __name__ == "__main__":
    RESULTS, *labels = sys.argv[1:]
    sys.path[0] = str(Path("tests").absolute())
    import test_sqlite as settings

    settings.Runner, settings.TEST_RUNNER = Runner, "test_sqlite.Runner"
    sys.argv[1:] = ["--parallel=1", "--settings=test_sqlite", *labels]
    runpy.run_path(f"{sys.path[0]}/runtests.py", run_name="__main__")

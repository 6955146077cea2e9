"""Tests that fail, for `manage.py test`. There are two classes, so that `--parallel` has two processes."""

from functools import partial

from django.db import transaction
from django.test import TestCase


class Pages(TestCase):
    def test_plain(self):
        self.client.get("/plain")


class Callbacks(TestCase):
    def test_captured(self):
        with self.captureOnCommitCallbacks(execute=True):
            transaction.on_commit(partial(int, "in_captured"))

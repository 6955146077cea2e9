import os
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

if find_spec("django") is None:
    collect_ignore_glob = ["*.py"]


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    """Sets Django up, which a process can do only once. Gives the variables that another process needs."""
    import django
    from django.db import connection

    folder = str(Path(__file__).parent)
    variables = {
        "DJANGO_SETTINGS_MODULE": "bookshop.settings",
        "BOOKSHOP_DATABASE": str(tmp_path_factory.mktemp("bookshop") / "books.sqlite3"),
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "environ", os.environ | variables)  # Django would set TZ in the real one
        patch.setattr(sys, "path", [folder, *sys.path])
        django.setup()
    from bookshop.models import Author, Book

    with connection.schema_editor() as editor:
        editor.create_model(Author)
        editor.create_model(Book)
    Book.objects.create(author=Author.objects.create(name="A"), pages=100)
    yield variables
    connection.close()


@pytest.fixture
def Book(project, traced):
    return sys.modules["bookshop.models"].Book


@pytest.fixture
def Author(project, traced):
    return sys.modules["bookshop.models"].Author

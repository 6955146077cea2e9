"""A lazy QuerySet that fails shows the calls that built it."""

import asyncio
import copy
import gc
import pickle
import random
import weakref
from concurrent.futures import ThreadPoolExecutor
from threading import Thread

import pytest
from asgiref.sync import async_to_sync, sync_to_async
from django.core import serializers
from django.core.paginator import Paginator
from django.db import OperationalError, connections
from django.db.models import Count, Exists, OuterRef, Prefetch, Subquery
from django.forms import Form, ModelChoiceField
from django.shortcuts import get_object_or_404, render
from django.template.loader import render_to_string
from django.test import RequestFactory
from django.views.generic import ListView

import tracer
from tests.support import blamed_line, caught, lines_of, note_of, write_source


def candidates(error):
    report = tracer.explain(error)
    assert not report.certain
    return [lines_of(origin)[-1] for origin in report.origins]


def in_a_template(books):
    return render_to_string("books.html", {"object_list": books})


def in_a_thread(function, *arguments):
    def run():
        try:
            return function(*arguments)
        finally:
            connections.close_all()

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(run).result()


def on_a_loop(function):
    async def main():
        try:
            await function()
        finally:
            await sync_to_async(connections.close_all)()

    asyncio.run(main())


USES = {
    "a template": in_a_template,
    "a serializer": lambda books: serializers.serialize("json", books),
    "a paginator": lambda books: Paginator(books, 10).page(1),
    "a thread": lambda books: in_a_thread(list, books),
    "list": list,
    "truth": bool,
    "repr": repr,
    "pickle": pickle.dumps,
    "an index": lambda books: books[0],
    "first": lambda books: books.first(),
    "count": lambda books: books.count(),
    "exists": lambda books: books.exists(),
    "explain": lambda books: books.explain(),
    "iterator": lambda books: next(books.iterator()),
    "delete": lambda books: books.delete(),
}


@pytest.mark.parametrize("use", USES)
def test_the_only_line_of_a_chain_is_certain(Book, use):
    books = Book.objects.extra(where=["nope"]).order_by("pages")
    error = caught(USES[use], books)
    assert isinstance(error, OperationalError)
    assert blamed_line(error) == 'books = Book.objects.extra(where=["nope"]).order_by("pages")'
    assert "a QuerySet of Book" in note_of(error)


def test_the_lines_of_a_longer_chain_are_candidates_with_the_likeliest_first(Book):
    books = Book.objects.all()
    books = books.filter(pages__gt=1)
    books = books.ranked()
    books = books.values("rank")
    assert candidates(caught(in_a_template, books)) == [
        'return self.annotate(rank=models.Func("pages", function="no_such_function"))',
        'books = books.values("rank")',
        "books = books.filter(pages__gt=1)",
        "books = Book.objects.all()",
    ]


def test_a_sibling_of_the_chain_is_no_candidate(Book):
    base = Book.objects.filter(pages__gt=1)
    broken = base.select_related("nope")
    list(base.exclude(pages=3))
    assert candidates(caught(list, broken)) == [
        'broken = base.select_related("nope")',
        "base = Book.objects.filter(pages__gt=1)",
    ]


COMBINATIONS = {
    "in": lambda good, bad: good.filter(pk__in=bad),
    "Subquery": lambda good, bad: good.annotate(other=Subquery(bad.values("pk")[:1])),
    "Exists": lambda good, bad: good.filter(Exists(bad.filter(pk=OuterRef("pk")))),
    "order_by": lambda good, bad: good.order_by(Subquery(bad.values("pk")[:1])),
    "or": lambda good, bad: good | bad,
    "and": lambda good, bad: good & bad,
    "union": lambda good, bad: good.union(bad),
    "a union in a subquery": lambda good, bad: good.filter(pk__in=good.union(bad).values("pk")),
    "a deep copy": lambda good, bad: copy.deepcopy(bad),
}


@pytest.mark.parametrize("combine", COMBINATIONS)
def test_a_part_of_another_query_stays_a_candidate(Book, combine):
    good = Book.objects.filter(pages=1)
    bad = Book.objects.extra(where=["nope"])
    error = caught(list, COMBINATIONS[combine](good, bad))
    assert 'bad = Book.objects.extra(where=["nope"])' in candidates(error)[:2]


def test_a_managers_line_is_shown_for_a_query_that_fails_at_once(Book):
    error = caught(lambda: Book.in_print.count())
    assert blamed_line(error) == 'return super().get_queryset().extra(where=["in_print"])'


def test_a_manager_that_only_starts_the_chain_is_no_candidate(Book):
    assert tracer.explain(caught(lambda: Book.managed.extra(where=["nope"]).count())) is None
    books = Book.managed.extra(where=["nope"])
    assert blamed_line(caught(list, books)) == 'books = Book.managed.extra(where=["nope"])'


def test_the_line_that_calls_a_querysets_own_method_is_no_second_candidate(Book):
    books = Book.objects.ranked()
    assert lines_of(tracer.explain(caught(list, books)).origin)[-2:] == [
        "books = Book.objects.ranked()",
        'return self.annotate(rank=models.Func("pages", function="no_such_function"))',
    ]


def test_an_unknown_field_puts_the_calls_that_take_names_first(Book):
    books = Book.objects.only("nope")
    books = books.annotate(count=Count("author"))
    books = books.order_by("pages")
    assert candidates(caught(list, books))[0] == 'books = Book.objects.only("nope")'


def test_a_related_manager(Author):
    books = Author.objects.get().books.extra(where=["nope"])
    assert blamed_line(caught(in_a_template, books)).startswith("books = Author.objects.get().books")


def test_a_view_class_shows_its_attribute(Book):
    class Books(ListView):
        queryset = Book.objects.extra(where=["nope"])
        template_name = "books.html"

    response = Books.as_view()(RequestFactory().get("/"))
    assert blamed_line(caught(response.render)) == 'queryset = Book.objects.extra(where=["nope"])'


def test_a_step_that_a_library_added_leaves_the_programs_line_uncertain(Book):
    class Books(ListView):
        queryset = Book.objects.extra(where=["nope"])
        template_name = "books.html"
        ordering = "pages"

    response = Books.as_view()(RequestFactory().get("/"))
    assert candidates(caught(response.render)) == ['queryset = Book.objects.extra(where=["nope"])']


def test_the_choices_of_a_form(Book):
    class Order(Form):
        book = ModelChoiceField(Book.objects.extra(where=["nope"]))

    error = caught(lambda: list(Order().fields["book"].choices))
    assert blamed_line(error) == 'book = ModelChoiceField(Book.objects.extra(where=["nope"]))'


def test_a_template_says_which_of_the_queries_in_one_statement_failed(Book):
    def view():
        return render(
            None,
            "books.html",
            {
                "others": Book.objects.all(),
                "object_list": Book.objects.extra(where=["nope"]),
            },
        )

    assert blamed_line(caught(view)) == '"object_list": Book.objects.extra(where=["nope"]),'


def test_once_the_rows_have_come_only_prefetching_is_blamed(Author):
    authors = Author.objects.filter(name="A")
    authors = authors.prefetch_related("nope")
    authors = authors.order_by("name")
    assert blamed_line(caught(in_a_template, authors)) == 'authors = authors.prefetch_related("nope")'


@pytest.mark.parametrize("use", [in_a_template, lambda authors: list(authors)])
def test_a_prefetched_queryset_is_named_and_not_the_outer_one(Author, Book, use):
    books = Book.objects.extra(where=["nope"])
    authors = Author.objects.prefetch_related(Prefetch("books", books))
    report = tracer.explain(caught(use, authors))
    assert report.label == "a QuerySet of Book"
    assert [lines_of(origin)[-1] for origin in report.origins] == [
        'books = Book.objects.extra(where=["nope"])'
    ]


def test_raw_queries(Book):
    books = Book.objects.raw("SELECT nope")
    assert blamed_line(caught(in_a_template, books)) == 'books = Book.objects.raw("SELECT nope")'
    assert 'books = Book.objects.raw("SELECT nope")' in candidates(caught(list, books.using("default")))


def test_an_update_is_itself_a_candidate(Book):
    books = Book.objects.filter(pages=100)
    error = caught(lambda: books.update(pages=None))
    assert candidates(error) == [
        "error = caught(lambda: books.update(pages=None))",
        "books = Book.objects.filter(pages=100)",
    ]


def test_a_query_that_was_not_seen_whole_is_never_certain(Book):
    books = Book.objects.all()
    books.query = pickle.loads(pickle.dumps(Book.objects.extra(where=["nope"]).query))
    assert tracer.explain(caught(list, books)) is None
    books = books.filter(pages=1)
    assert candidates(caught(list, books)) == ["books = books.filter(pages=1)"]


def one_line(Book):
    return list(Book.objects.extra(where=["nope"]))


def a_chain_of_lines(Book):
    return (
        Book.objects.filter(pages__gt=1)
        .extra(where=["nope"])  # a method's position is only its own line
        .order_by("pages")
        .first()
    )


def a_loop(Book):
    for _ in Book.objects.extra(
        where=["nope"],
    ):
        pass


def a_shortcut(Book):
    get_object_or_404(Book.objects.extra(where=["nope"]), pk=1)


def an_aggregate(Book):
    Book.objects.extra(where=["nope"]).aggregate(Count("pk"))


def a_refused_filter(Book):
    books = Book.objects.all()
    books.filter(nope=1)


def a_refused_update(Book):
    books = Book.objects.all()
    books.update(nope=1)


def a_missing_row(Book):
    books = Book.objects.all()
    books.get(pk=-1)


def a_refused_row(Book):
    Book.objects.create(pages=None)


@pytest.mark.parametrize(
    "query",
    [
        *(one_line, a_chain_of_lines, a_loop, a_shortcut, an_aggregate),
        *(a_refused_filter, a_refused_update, a_missing_row, a_refused_row),
    ],
)
def test_a_query_that_fails_where_it_is_written_gets_no_note(Book, query):
    assert tracer.explain(caught(query, Book)) is None


def test_the_next_statement_is_another_place(Book):
    def view():
        books = Book.objects.extra(where=["nope"])
        return books.count()

    assert blamed_line(caught(view)) == 'books = Book.objects.extra(where=["nope"])'


async def iterate(books):
    async for _ in books:
        pass


AWAITED_USES = {
    "async for": iterate,
    "aiterator": lambda books: iterate(books.aiterator()),
    "acount": lambda books: books.acount(),
    "afirst": lambda books: books.afirst(),
    "list": sync_to_async(list),
    "a template": sync_to_async(in_a_template),
}
RUNNERS = [on_a_loop, lambda function: async_to_sync(function)()]  # as under ASGI, and under WSGI


@pytest.mark.parametrize("run", RUNNERS)
@pytest.mark.parametrize("use", AWAITED_USES)
def test_async_code(Book, run, use):
    async def view():
        books = Book.objects.extra(where=["nope"])
        await AWAITED_USES[use](books)

    assert blamed_line(caught(run, view)) == 'books = Book.objects.extra(where=["nope"])'


@pytest.mark.parametrize("run", RUNNERS)
def test_a_query_that_fails_where_it_is_awaited_gets_no_note(Book, run):
    async def get():
        await Book.objects.extra(where=["nope"]).aget(pk=1)

    async def loop():
        async for _ in Book.objects.extra(where=["nope"]):
            pass

    async def chunks():
        async for _ in Book.objects.extra(where=["nope"]).aiterator():
            pass

    async def update():
        await Book.objects.extra(where=["nope"]).aupdate(pages=1)

    for view in (get, loop, chunks, update):
        assert "QuerySet" not in str(tracer.explain(caught(run, view)))


def test_a_loop_of_steps_takes_bounded_room(Book):
    books = Book.objects.extra(where=["nope"])
    for _ in range(500):
        books = books.order_by("pages")
    assert candidates(caught(list, books)) == [
        'books = Book.objects.extra(where=["nope"])',
        'books = books.order_by("pages")',
    ]


def test_a_chain_of_very_many_places_keeps_the_newest(Book, load):
    steps = "".join(f"    books = books.order_by('pages')  # {number}\n" for number in range(100))
    books = load("long_chain", f"def build(books):\n{steps}    return books").build(Book.in_print.all())
    assert candidates(caught(list, books))[0].endswith("# 99")


def test_an_installed_package_is_shown_only_if_it_is_the_whole_application(Book, tmp_path, monkeypatch):
    source = """
        from django.db import connection
        def show(Book, errors):
            books = Book.objects.extra(where=["nope"])
            try:
                list(books)
            except Exception as error:
                errors.append(error)
            finally:
                connection.close()
    """
    write_source(tmp_path / "site-packages/installed_shelf.py", source)
    write_source(tmp_path / "site-packages/installed_shelf-1.0.dist-info/RECORD", "installed_shelf.py,,")
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    from installed_shelf import show

    errors = []
    show(Book, errors)
    thread = Thread(target=show, args=(Book, errors))
    thread.start()
    thread.join()
    assert tracer.explain(errors[0]) is None
    assert blamed_line(errors[1]) == 'books = Book.objects.extra(where=["nope"])'


def test_seeded_chains_list_their_broken_line_and_only_their_own_lines(Book, load):
    choices = random.Random(0)
    good = ["filter(pages__gt=1)", "exclude(pages=2)", "order_by('pages')", "all()", "distinct()"]
    bad = ["extra(where=['nope'])", "select_related('nope')", "only('nope')"]
    lines, chains = ["def build(Book):", "    q0 = Book.objects.all()"], [({2}, set())]
    for number in range(1, 120):
        parent = choices.choice([at for at, (own, _) in enumerate(chains) if len(own) < 5])
        own, broken = chains[parent]
        method = choices.choice(bad if choices.random() < 0.3 else good)
        lines.append(f"    q{number} = q{parent}.{method}")
        chains.append((own | {len(lines)}, broken | ({len(lines)} if method in bad else set())))
    built = load("chains", "\n".join([*lines, "    return locals()"])).build(Book)
    failing = [number for number, (_, broken) in enumerate(chains) if broken]
    assert len(failing) > 30
    for number in failing:
        report = tracer.explain(caught(in_a_template, built[f"q{number}"]))
        assert {origin.location()[1] for origin in report.origins} == chains[number][0]
        assert not report.certain


def test_pickles_and_copies_keep_their_bytes(project):
    from bookshop.models import Author, Book

    def pickles():
        books = Book.objects.filter(author__in=Author.objects.all()).order_by("pages")
        things = [books.query, copy.deepcopy(books), books, Prefetch("books", Book.objects.all())]
        return [pickle.dumps(thing) for thing in things], sorted(vars(books)), sorted(vars(books.query))

    pickles()  # fills Django's own caches
    untraced = pickles()
    with tracer.trace():
        assert pickles() == untraced


def test_a_failed_queryset_is_freed_though_its_report_lives(Book):
    books = Book.objects.extra(where=["nope"])
    report = tracer.explain(caught(list, books))
    references = [weakref.ref(books), weakref.ref(books.query)]
    del books
    gc.collect()
    assert [reference() for reference in references] == [None, None]
    assert report.certain

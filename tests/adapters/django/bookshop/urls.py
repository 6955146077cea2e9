"""Each view fails on a column or an argument that is named after it."""

from functools import partial

from django.db import transaction
from django.http import HttpResponse
from django.template.response import TemplateResponse
from django.urls import path
from django.views.generic import ListView

from .models import Book


def plain(request):
    books = Book.objects.extra(where=["in_plain"])
    return TemplateResponse(request, "books.html", {"object_list": books})


async def awaited(request):
    books = Book.objects.extra(where=["in_awaited"])
    return HttpResponse(await books.acount())


class Listed(ListView):
    queryset = Book.objects.extra(where=["in_listed"]).order_by("pages")
    template_name = "books.html"
    paginate_by = 10


@transaction.atomic
def committed(request):
    transaction.on_commit(partial(int, "in_committed"))
    return HttpResponse()


def direct(request):
    return HttpResponse(Book.objects.extra(where=["in_direct"]).count())


async def direct_awaited(request):
    return HttpResponse(await Book.objects.extra(where=["in_direct_awaited"]).acount())


urlpatterns = [path(view.__name__, view) for view in (plain, awaited, committed, direct, direct_awaited)]
urlpatterns.append(path("listed", Listed.as_view()))

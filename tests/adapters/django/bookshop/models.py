from django.db import models


class BookQuerySet(models.QuerySet):
    def ranked(self):
        return self.annotate(rank=models.Func("pages", function="no_such_function"))


class Books(models.Manager):
    def get_queryset(self):
        return BookQuerySet(self.model, using=self._db)


class InPrint(models.Manager):
    def get_queryset(self):
        return super().get_queryset().extra(where=["in_print"])


class Author(models.Model):
    name = models.CharField(max_length=20)


class Book(models.Model):
    author = models.ForeignKey(Author, models.CASCADE, related_name="books")
    pages = models.IntegerField()

    objects = BookQuerySet.as_manager()
    managed = Books()
    in_print = InPrint()

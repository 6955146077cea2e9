"""By default, diagnosis changes no state of Polars and sends no request."""

import http.server
import threading
import uuid

import pytest

import tracer
from tests.support import blamed_line, caught, lines_of

pl = pytest.importorskip("polars", reason="Polars is not installed")


def bad_pattern(lf):
    return lf.with_columns(pl.col("text").str.contains("("))


def code_of_a_new_category(kind):
    return pl.Series([uuid.uuid4().hex], dtype=kind).to_physical().item()


CATEGORY_MAKERS = {
    "cast": lambda kind: pl.col("text").cast(kind),
    "cast and back": lambda kind: pl.col("text").cast(kind).cast(pl.String).str.len_chars(),
    "in a list": lambda kind: pl.concat_list("text").list.eval(pl.element().cast(kind)),
    "in a struct": lambda kind: pl.struct("text").cast(pl.Struct({"text": kind})),
    "type of a column": lambda kind: pl.col("text").cast(pl.dtype_of("colour")),
    "default": lambda kind: pl.col("text").replace_strict({"red": "a"}, default="b", return_dtype=kind),
    "literal": lambda kind: pl.lit("green").cast(kind),
    "filled": lambda kind: pl.col("colour").fill_null("green"),
    "filled from a column": lambda kind: pl.col("colour").fill_null(pl.col("text")),
    "branch": lambda kind: pl.when(pl.col("text") == "").then(pl.lit("green")).otherwise("colour"),
}
FAULTS = {
    "later": lambda lf, made: bad_pattern(lf.with_columns(made=made)),
    "earlier": lambda lf, made: bad_pattern(lf).with_columns(made=made),
    "same step": lambda lf, made: lf.with_columns(pl.col("absent"), made=made),
    "other input": lambda lf, made: pl.concat([lf.select("absent"), lf.select(made).head().head().head()]),
    "after a function": lambda lf, made: pl.concat(
        [lf.rename(lambda name: name).select("absent"), lf.select(made)]
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("maker", CATEGORY_MAKERS)
def test_no_category_is_added(traced, maker, fault):
    kind = pl.Categorical(pl.Categories(uuid.uuid4().hex))
    lf = pl.LazyFrame({"text": ["red"], "colour": pl.Series(["red"], dtype=kind)})
    error = caught(FAULTS[fault](lf, CATEGORY_MAKERS[maker](kind)).collect, engine="in-memory")
    before = code_of_a_new_category(kind)
    assert tracer.explain(error) is not None
    assert code_of_a_new_category(kind) == before + 1


def test_a_fault_on_a_categorical_column_is_still_certain(traced):
    lf = pl.LazyFrame({"colour": pl.Series(["red"], dtype=pl.Categorical)})
    lf = lf.filter(pl.col("colour").cast(pl.String).str.contains("r"))
    lf = lf.filter(pl.col("colour").cast(pl.String).str.contains("("))  # culprit
    assert blamed_line(caught(lf.collect)).endswith("# culprit")


@pytest.fixture
def server(monkeypatch):
    """Serves a small table as /rows.csv, and refuses all else."""
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    body = b"n,text\n1,x\n"

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append(self.path)
            if self.path != "/rows.csv":
                self.send_error(403)
                return
            first, last = self.headers.get("Range", "bytes=0-").removeprefix("bytes=").split("-")
            part = body[int(first) : int(last or len(body)) + 1]
            self.send_response(206 if "Range" in self.headers else 200)
            self.send_header("Content-Range", f"bytes {first}-{int(first) + len(part) - 1}/{len(body)}")
            self.send_header("Content-Length", str(len(part)))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(part)

        do_HEAD = do_GET

        def log_message(self, *args):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("scan", ["scan_csv", "scan_parquet", "scan_ipc", "scan_ndjson"])
@pytest.mark.parametrize("listed", [False, True])
def test_a_server_that_refused_is_not_asked_again(traced, server, scan, listed):
    url = f"{server.url}/private"
    lf = getattr(pl, scan)([url] if listed else url, credential_provider=None)  # culprit
    error = caught(lf.with_columns(one=1).select("n").collect)
    asked = len(server.requests)
    assert blamed_line(error).endswith("# culprit")
    assert len(server.requests) == asked > 0


@pytest.mark.parametrize(
    "fault",
    [
        lambda: pl.col("absent"),  # culprit
        lambda: pl.col("text").cast(pl.Int64),  # culprit
    ],
)
def test_nor_one_that_answered(traced, server, fault):
    lf = pl.scan_csv(f"{server.url}/rows.csv", credential_provider=None).filter(pl.col("n") > 0)
    error = caught(lf.select(fault()).collect)
    asked = len(server.requests)
    assert any(lines_of(origin)[-1].endswith("# culprit") for origin in tracer.explain(error).origins)
    assert len(server.requests) == asked > 0


@pytest.mark.parametrize("schema_is_a_function", [False, True])
def test_an_io_plugin_is_not_called_again(traced, schema_is_a_function):
    calls = []

    def source(*_):
        calls.append("rows")
        yield pl.DataFrame({"text": ["x"]})

    def schema():
        calls.append("schema")
        return pl.Schema({"text": pl.String})

    lf = pl.io.plugins.register_io_source(source, schema=schema if schema_is_a_function else schema())
    error = caught(lf.select(pl.col("text").cast(pl.Int64)).collect)  # culprit
    before = list(calls)
    assert any(lines_of(origin)[-1].endswith("# culprit") for origin in tracer.explain(error).origins)
    assert calls == before


@pytest.mark.parametrize("first", [lambda lf: lf, lambda lf: lf.rename(lambda name: name)])
def test_a_scan_that_the_query_never_reached_is_not_resolved(tmp_path, first):
    """A scan keeps the first schema that it finds."""

    def columns_after_a_rewrite():
        path = tmp_path / "rows.csv"
        path.write_text("old\n1\n")
        scan = pl.scan_csv(path)
        broken = first(pl.LazyFrame({"n": [1]})).select("absent")
        tracer.explain(caught(broken.join(scan.head().head().head(), how="cross").collect))
        path.write_text("new\n1\n")
        return scan.collect_schema().names()

    untraced = columns_after_a_rewrite()
    with tracer.trace():
        assert columns_after_a_rewrite() == untraced

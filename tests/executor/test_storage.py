"""save and load."""

import json
import os
import pickle
import struct
import sys
import zlib
from collections import OrderedDict, namedtuple
from pathlib import Path

import numpy as np
import pytest

import executor
import tracer
from executor import asarray, placeholder
from executor.graph.nodes import Node
from executor.numpy_ops.catalog import KERNELS, kernel_for
from tests.support import blamed_line, caught, note_of, run_python, write_source

HEADER = struct.Struct("<12sIQQI")
Pair = namedtuple("Pair", "left right")

MODEL = """
    import executor

    @executor.function
    def combine(left, right):
        return ("é" and left) + (
            right
        )

    def build():
        x, y = executor.placeholder("x"), executor.placeholder("y")
        twice = combine(x, x)
        return executor.cond(x.ndim == 1, combine, lambda a, b: a, twice, y)
"""
MISFIT = {"x": np.ones(3), "y": np.ones(2)}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "graph"


@pytest.fixture
def reloaded(path):
    def save_and_load(outputs, **options):
        executor.save(path, outputs, **options)
        return executor.load(path)

    return save_and_load


def tables_of(path):
    content = path.read_bytes()
    return json.loads(content[HEADER.size :][: HEADER.unpack_from(content)[2]])


def edit_tables(path, old, new):
    """Changes the JSON of a file, and makes its header fit."""
    content = path.read_bytes()
    magic, version, size, data_size, _ = HEADER.unpack_from(content)
    text, data = content[HEADER.size :][:size], content[HEADER.size + size :]
    assert old.encode() in text
    text = text.replace(old.encode(), new.encode())
    path.write_bytes(HEADER.pack(magic, version, len(text), data_size, zlib.crc32(text + data)) + text + data)


def refusal(path):
    error = caught(executor.load, path)
    assert type(error) is ValueError
    assert str(error).startswith(f"cannot load {path}: ")
    return str(error)


class TestRoundTrips:
    @pytest.mark.parametrize(
        "build",
        [
            lambda x: 2 - x * [1, 2, 3],
            lambda x: x[..., None, ::-1][np.array([1, 0]), :, [0, 2]],
            lambda x: x[: x.shape[0] - 1].T,
            lambda x: x.sum(axis=(0,), keepdims=True, dtype=np.float32),
            lambda x: np.add.reduce(x, 1),
            lambda x: np.concatenate([x, x * 2, np.ones((1, 3))]),
            lambda x: np.einsum("ij,kj", x, x),
            lambda x: np.fft.rfft(x),
            lambda x: np.linalg.svd(x).S,
            lambda x: divmod(x, 2)[1],
            lambda x: np.pad(x, 1, mode="edge"),
        ],
    )
    def test_ops(self, build, reloaded):
        data = np.arange(6.0).reshape(2, 3)
        result = reloaded(build(placeholder("x"))).compute({"x": data})
        np.testing.assert_array_equal(result, build(data), strict=True)

    def test_functions_branches_loops_and_interfaces(self, reloaded):
        x, weights, head = placeholder("x"), asarray(np.array([1.0, 2.0])), executor.interface("head")
        scale = executor.function(lambda x, by: {"scaled": x * weights * by, "same": x})

        def step(state):
            odd = state[0] % 2
            return state[0] + 1, executor.cond(odd, lambda v: scale(v, 3)["scaled"], np.negative, state[1])

        output = head(executor.while_loop(lambda state: state[0] < 4, step, (0, x))[1], shift=1)
        feed = {"x": np.ones(2), "head": executor.function(lambda x, shift: x + shift)}
        assert reloaded(reloaded(output)).compute(feed).tolist() == output.compute(feed).tolist() == [10, 37]

    @pytest.mark.parametrize(
        "literal",
        [
            *(None, True, 1, 2**100, 1.0, -0.0, 0.1, -np.inf, np.nan, -np.nan, complex(-0.0, np.inf)),
            *("é\ud800", b"\0\xff", ..., slice(None, 2, -1), range(1, 9, 2), float, np.int8),
            *([], ["array", 0], (1, [2.0]), {(1, 2): None}, OrderedDict(b=1, a=2)),
            *(np.float16(0.1), np.True_, np.str_("ab"), np.datetime64("2020-02-29"), np.dtype(">i2")),
        ],
        ids=ascii,
    )
    def test_literals(self, literal, reloaded):
        _, loaded = reloaded([placeholder("x"), literal])
        assert pickle.dumps(loaded) == pickle.dumps(literal)

    def test_equal_literals_of_other_types_stay_apart(self, reloaded):
        x = asarray(np.array([True]))
        results = executor.run(reloaded([x * True, x * 1, x * 1.0, x * 0.0, x * -0.0]))
        assert [repr(result.item()) for result in results] == ["True", "1", "1.0", "0.0", "-0.0"]

    @pytest.mark.parametrize(
        "array",
        [
            *(np.arange(6).astype(dtype) for dtype in [*"?bHefdgFDG", ">f4", "U3", "S2", "m8[s]"]),
            np.array([(1, (2.0, 3.0))], np.dtype([("a", "i1"), ("b", "f8", 2)], align=True)),
            np.array(1.5),
            np.zeros((0, 3)),
            np.arange(10)[::-3],
            np.broadcast_to(np.arange(3), (2, 3)),
        ],
    )
    def test_arrays(self, array, reloaded):
        np.testing.assert_array_equal(reloaded(asarray(array)).compute(), array, strict=True)

    @pytest.mark.parametrize("axes", [(0, 1, 2), (2, 1, 0), (1, 2, 0), (0, 2, 1)])
    def test_an_array_keeps_its_order_in_memory(self, axes, reloaded):
        array = np.random.default_rng(0).random((20, 30, 40)).transpose(axes)
        loaded = reloaded(asarray(array)).compute()
        assert loaded.strides == array.strides
        assert (loaded.sum(axis=1) == array.sum(axis=1)).all()

    def test_an_array_is_stored_once_and_as_it_was(self, reloaded, path):
        data = np.ones(1000)
        loaded = reloaded(asarray(data) + data + asarray(data))
        data[:] = 0
        assert (loaded.compute() == 3).all()
        assert path.stat().st_size < 1.2 * data.nbytes

    def test_containers_of_outputs(self, reloaded):
        x = asarray(2)
        results = executor.run(reloaded({"pair": Pair(x, [x + 1]), "name": "model"}))
        assert results == {"pair": (2, [3]), "name": "model"}
        assert results["pair"].right == [3]

    def test_a_placeholder_keeps_its_rules(self, reloaded):
        x = reloaded(placeholder("x", np.float32, (None, 2)))
        assert x.compute({"x": [[1, 2]]}).dtype == np.float32
        assert "takes the shape (None, 2)" in str(caught(x.compute, {"x": [1, 2]}))

    def test_unchecked_regions(self, reloaded):
        zero = asarray(np.zeros(1))
        with executor.unchecked():
            exempt = np.log(zero)
        exempt, checked = reloaded([exempt, np.log(zero)])
        assert exempt.compute(check_nan_inf=True) == -np.inf
        assert type(caught(checked.compute, check_nan_inf=True)) is FloatingPointError


@pytest.mark.usefixtures("traced")
class TestOrigins:
    def test_the_note_is_the_same_in_a_process_without_the_source(self, load, path):
        model = load("saved_model", MODEL)
        output = model.build()
        note = note_of(caught(output.compute, MISFIT))
        executor.save(path, output)
        os.remove(model.__file__)
        script = write_source(
            path.with_name("serve.py"),
            """
            import sys, executor, tracer
            try:
                executor.load(sys.argv[1]).compute({"x": [1.0] * 3, "y": [1.0] * 2})
            except ValueError as error:
                print(tracer.explain(error))
            """,
        )
        assert '("é" and left) + (' in note
        assert run_python(script, path, PYTHONUTF8="1").stdout == note + "\n"

    def test_the_note_survives_another_source_and_a_second_save(self, load, reloaded):
        model = load("saved_model", MODEL)
        output = model.build()
        note, loaded = note_of(caught(output.compute, MISFIT)), reloaded(output)
        Path(model.__file__).write_text("other = 1\n" * 20)
        for inline in (False, True):
            assert note_of(caught(reloaded(loaded).compute, MISFIT, inline=inline)) == note

    def test_each_frame_is_stored_once(self, load, path):
        executor.save(path, load("saved_model", MODEL).build())
        frames = [json.dumps(frame) for frame in tables_of(path)["frames"]]
        assert len(frames) == len(set(frames))
        assert path.read_bytes().count(b"executor.save(path, load(") == 1
        assert path.read_bytes().count(b"saved_model.py") == 1

    def test_they_can_be_left_out(self, load, reloaded, path):
        loaded = reloaded(load("saved_model", MODEL).build(), origins=False)
        assert b".py" not in path.read_bytes() and b"left" not in path.read_bytes()
        assert tracer.origin_of(loaded) is None
        assert "built here" not in str(tracer.explain(caught(loaded.compute, MISFIT)))

    def test_paths_can_be_relative(self, load, reloaded, path):
        loaded = reloaded(load("saved_model", MODEL).build(), relative_to=path.parent)
        assert not any(map(os.path.isabs, tables_of(path)["files"]))
        assert 'File "saved_model.py", line 5, in combine' in note_of(caught(loaded.compute, MISFIT))

    def test_they_add_at_most_a_fifth_to_a_long_graph(self, reloaded, path):
        x = placeholder("x")
        for _ in range(5000):
            x = x * 2
            x = x - 1
        executor.save(path, x, origins=False)
        bare = path.stat().st_size
        assert reloaded(x).compute({"x": 1}) == 1
        assert bare < path.stat().st_size <= 1.2 * bare


def test_tracing_does_not_change_a_pickle(load):
    plain = pickle.dumps(load("plain_model", MODEL).build())
    with tracer.trace():
        assert pickle.dumps(load("traced_model", MODEL).build()) == plain
    assert pickle.loads(plain).compute({"x": [1], "y": [5]}) == 7


def test_a_file_of_version_1_still_loads():
    """Never write this file again: it stands for those that users have."""
    outputs = executor.load(Path(__file__).with_name("version_1.graph"))
    feed = {"x": [[1, 2], [3, 4]], "head": executor.function(lambda x, shift: x + shift)}
    results = executor.run(outputs, feed, check_nan_inf=True)
    assert {name: value.tolist() for name, value in results.items()} == {
        "layer": [[8, 12], [16, 24]],
        "doubled": [[128, 192], [256, 384]],
        "masked": [[-np.inf, 2], [3, 4]],
        "logarithm": -np.inf,
        "head": [5, 7],
    }
    origin = tracer.explain(caught(outputs["layer"].compute, {"x": [[1, 2, 3]]})).origin
    assert [(frame.filename, frame.name, frame.line) for frame in origin.frames()] == [
        ("model.py", "<module>", "hidden = layer(x)"),
        ("model.py", "layer", "return x @ weights + [1, 2]"),
    ]


class TestSaving:
    @pytest.mark.parametrize(
        "build",
        [lambda: executor.apply(abs, asarray(1)), lambda: executor.reader([1])],
        ids=["apply", "reader"],
    )
    def test_python_code_is_refused_at_its_line(self, build, path, traced):
        error = caught(executor.save, path, executor.function(lambda: build() + 1)())
        assert type(error) is TypeError and "a file holds no code" in str(error)
        assert "executor.apply(abs" in blamed_line(error)
        assert not path.exists()

    @pytest.mark.parametrize(
        "build",
        [
            lambda x: x + object(),
            lambda x: x + np.array([None]),
            lambda x: x + np.ma.masked_less([1, 2], 2),
            lambda x: x.astype(np.dtype((float, 2))),
            lambda x: x == np.zeros(2, "i4,f8")[["f1", "f0"]],
        ],
    )
    def test_values_that_would_not_come_back_are_refused(self, build, path):
        with pytest.raises(TypeError, match=r"cannot save \w+: a file cannot hold"):
            executor.save(path, build(placeholder("x")))

    def test_there_must_be_an_array(self, path):
        with pytest.raises(TypeError, match="save takes an Array"):
            executor.save(path, np.ones(2))

    @pytest.mark.parametrize("name", ["modèle été 模型.graph", "x" * 255])
    def test_unusual_names(self, name, tmp_path):
        executor.save(str(tmp_path / name), asarray(1))
        assert executor.load(tmp_path / name).compute() == 1
        assert len(os.listdir(tmp_path)) == 1

    @pytest.mark.parametrize("folder", ["missing", "file"])
    def test_an_error_names_the_path_that_was_given(self, folder, tmp_path):
        (tmp_path / "file").touch()
        path = tmp_path / folder / "graph"
        assert caught(executor.save, path, asarray(1)).filename == str(path)

    @pytest.mark.skipif(os.name != "posix", reason="needs a limit on the size of files")
    def test_a_failed_write_leaves_the_old_file(self, path):
        executor.save(path, asarray(1))
        program = (
            "import resource, sys, executor; resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000));"
            "executor.save(sys.argv[1], executor.asarray([1.0] * 5000))"
        )
        assert "File too large" in run_python("-B", "-c", program, path).stderr
        assert executor.load(path).compute() == 1
        assert os.listdir(path.parent) == [path.name]

    @pytest.mark.skipif(os.name != "posix", reason="needs links, modes and pipes")
    def test_links_modes_and_pipes_are_kept(self, path):
        path.touch(0o600)
        link, pipe = path.with_name("link"), path.with_name("pipe")
        link.symlink_to(path)
        executor.save(link, asarray(1))
        assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o600
        assert executor.load(path).compute() == 1
        os.mkfifo(pipe)
        assert "not a regular file" in str(caught(executor.save, pipe, asarray(1)))
        assert pipe.is_fifo()


class TestBadFiles:
    @pytest.fixture
    def content(self, path):
        executor.save(path, np.add(asarray(np.ones(2)), np.inf).sum(axis=0))
        return path.read_bytes()

    def test_every_truncation(self, content, path):
        for size in reversed(range(len(content))):
            os.truncate(path, size)
            assert ("not a graph" if size < 12 else "damaged") in refusal(path)

    def test_every_changed_byte(self, content, path):
        with open(path, "r+b", buffering=0) as file:
            for index, byte in enumerate(content):
                for mask in (0x01, 0x80, 0xFF):
                    file.seek(0)
                    file.write(content[:index] + bytes([byte ^ mask]) + content[index + 1 :])
                    assert any(words in refusal(path) for words in ("damaged", "not a graph", "newer"))

    def test_extra_bytes(self, content, path):
        path.write_bytes(content + b"\n")
        assert "damaged" in refusal(path)

    def test_a_pickle(self, path):
        path.write_bytes(pickle.dumps(asarray(1)))
        assert "not a graph" in refusal(path)

    @pytest.mark.parametrize(
        ("fields", "words"),
        [((2, 0, 0), "version 2 is newer"), ((1, 1 << 30, 0), "too large"), ((1, 0, 1 << 60), "too large")],
    )
    def test_newer_and_oversized_files_are_refused_by_their_header(self, fields, words, content, path):
        path.write_bytes(HEADER.pack(content[:12], *fields, 0))
        assert words in refusal(path)

    @pytest.mark.parametrize("key", ["os.getcwd", "numpy.load", "numpy.add.at", "method.tofile"])
    def test_an_op_outside_the_table(self, key, content, path):
        assert key not in KERNELS
        edit_tables(path, "numpy.add", key)
        assert f"it uses the op {key!r}" in refusal(path)

    @pytest.mark.parametrize(("old", "new"), [('["axis"]', '["out"]'), ("numpy.add", "numpy.negative")])
    def test_an_op_with_out(self, old, new, content, path):
        edit_tables(path, old, new)
        assert "arguments that a pure op may not have" in refusal(path)

    @pytest.mark.parametrize(
        ("old", "new"),
        [
            ('"<f8"', '"|O"'),
            ('"<f8"', '"(,f8"'),
            ('"<f8",[2]', '"<f8",[1000000000000]'),
            ('"<f8",[2]', '"<f8",["x",30000000000]'),
            ('"<f8",[2]', '"<f8",[-1]'),
            ('"<f8",[2]', '"<f8",[' + "1," * 64 + "2]"),
            ('"<f8"', '["list",["range",0,10000000000000,1]]'),
            ('["hole"]', '["dict",["range",0,10000000000000,1]]'),
            ('"float","7ff', '"float","7'),
            ('"outputs":[2]', '"outputs":[9]'),
            ('"outputs":[2]', '"outputs":[]'),
            ('"nodes"', '"other"'),
            ('["hole"]', "[" * 100_000),
        ],
        ids=lambda text: text[:20],
    )
    def test_tables_that_make_no_sense(self, old, new, content, path):
        edit_tables(path, old, new)
        assert "damaged" in refusal(path)


def test_an_op_that_left_its_body_keeps_its_outer_frames(traced, tmp_path):
    kept = []

    @executor.function
    def layer(x):
        kept.append(executor.asarray([1, 2]) + executor.asarray([1, 2, 3]))
        return x

    layer(executor.asarray(1))
    executor.save(tmp_path / "graph", kept[0])
    assert note_of(caught(executor.load(tmp_path / "graph").compute)) == note_of(caught(kept[0].compute))


def test_a_method_is_not_called_on_a_class(tmp_path):
    fed = np.zeros(())
    node = Node(kernel_for("method.sum"), (np.float64, np.float64(5), 0, None, fed))
    with pytest.raises(TypeError, match="not a class"):
        executor.Array(node).compute()
    assert fed == 0


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on address space, and sparse files")
@pytest.mark.parametrize(
    ("tables", "data_size", "reason"),
    [
        (b"", 40 << 20, "its tables are no JSON object"),
        (b"{}", 40 << 20, "its checksum is wrong"),
        (b"{}", 8 << 30, "more memory than the limit of this process"),
        (b"{}", 9 << 30, "the limit of 8 GiB"),
        (None, 0, "more memory than the limit of this process"),
    ],
)
def test_a_giant_file_is_refused_under_a_memory_limit(path, tables, data_size, reason):
    executor.save(path, asarray(1))
    magic, version, *_ = HEADER.unpack_from(path.read_bytes())
    if tables is None:
        tables = b'{"nodes":[' + b"[]," * 3_000_000 + b"[]]}"  # twenty times as large in memory
    path.write_bytes(HEADER.pack(magic, version, len(tables), data_size, zlib.crc32(tables)) + tables)
    os.truncate(path, HEADER.size + len(tables) + data_size)
    program = """
        import resource, sys, executor
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (64 << 20),) * 2)
        try:
            executor.load(sys.argv[1])
        except ValueError as error:
            print(error)
    """
    assert reason in run_python(write_source(path.with_name("serve.py"), program), path).stdout


def test_a_vast_array_of_empty_records_is_not_walked_through(path):
    executor.save(path, asarray(np.zeros(3, [])), origins=False)
    edit_tables(path, "[3]", f"[{10**13}]")
    program = "import sys, executor; print(type(executor.load(sys.argv[1])).__name__)"
    assert run_python("-c", program, path).stdout == "Array\n"

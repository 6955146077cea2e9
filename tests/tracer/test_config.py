"""Options from pyproject.toml, TRACER_OPTIONS and flags."""

import os

import pytest

import tracer
from tests.support import run_python, write_source
from tracer._start import config
from tracer._start.flags import UsageError, flags_for, options_in

SHOW = "import tracer; o = tracer.options(); print(o.context, o.full, o.rerun, *o.hide)"
TABLE = '[tool.op-tracer]\ncontext = 1\nfull = true\nrerun = true\nhide = ["one", "two"]\n'


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.delenv("TRACER_OPTIONS", raising=False)
    folder = tmp_path / "mon projet é"
    write_source(folder / "pyproject.toml", TABLE)
    (folder / "below").mkdir()
    return folder


def read(folder, content):
    write_source(folder / "pyproject.toml", content)
    return config.options_for(str(folder))


def test_flags_win_over_the_variable_which_wins_over_the_file(project):
    def shown(*flags, **environment):
        return run_python(
            "-m", "tracer", "run", *flags, "-c", SHOW, cwd=project / "below", **environment
        ).stdout

    variable = {"TRACER_OPTIONS": "--context 2 --no-full --hide three"}
    assert shown() == "1 True True one two\n"
    assert shown(**variable) == "2 False True three\n"
    assert shown("--context=3", "--no-rerun", **variable) == "3 False False three\n"


def test_tracer_1_reads_no_file(project):
    assert run_python("-c", SHOW, cwd=project, TRACER="1").stdout == "0 False False\n"


def test_a_child_in_another_folder_gets_the_options_of_the_file(project, tmp_path):
    write_source(project / "pyproject.toml", TABLE + "subprocesses = true\n")
    parent = (
        f"import subprocess, sys; subprocess.run([sys.executable, '-c', {SHOW!r}], cwd={str(tmp_path)!r})"
    )
    assert run_python("-m", "tracer", "run", "-c", parent, cwd=project).stdout == "1 True True one two\n"


def test_pytest_reads_the_file_and_refuses_a_wrong_one(project):
    write_source(project / "test_it.py", f"def test_it():\n    {SHOW}\n")
    command = "-m", "pytest", "-qs", "--tracer"
    assert "2 True True one two\n" in run_python(*command, cwd=project, TRACER_OPTIONS="--context 2").stdout
    write_source(project / "pyproject.toml", TABLE + "ful = true\n")
    done = run_python(*command, cwd=project)
    assert done.returncode == 4 and "unknown key 'ful' in [tool.op-tracer]; did you mean full?" in done.stderr


def test_the_flags_of_run_hold_for_pytest_too(project):
    source = f"import executor\ndef test_it():\n    {SHOW}\n    executor.apply(int, 'ten').compute()\n"
    write_source(project / "test_it.py", source)
    flags = "--context=3", "--no-notes"
    printed = run_python("-m", "tracer", "run", *flags, "-m", "pytest", "-qs", "--tracer", cwd=project).stdout
    assert "3 True True one two\n" in printed and "1 failed" in printed and "built here" not in printed


def test_a_flag_turns_the_projects_report_file_off(project):
    assert read(project, '[tool.op-tracer]\nreport = "~/r.jsonl"')["report"] == os.path.expanduser(
        "~/r.jsonl"
    )
    show = "import tracer; print(tracer.options().report)"
    assert run_python("-m", "tracer", "run", "--no-report", "-c", show, cwd=project).stdout == "None\n"


def test_a_deleted_working_folder_has_no_project(project, monkeypatch):
    monkeypatch.chdir(project / "below")
    (project / "below").rmdir()
    assert config.options_for() == {}


def test_run_refuses_a_wrong_file_in_one_line_unless_tracing_is_off(project):
    write_source(project / "pyproject.toml", "[tool.op-tracer]\ncheck-nans = true\n")
    done = run_python("-m", "tracer", "run", "-c", "print('ran')", cwd=project)
    advice = "unknown key 'check-nans' in [tool.op-tracer]; did you mean check-nan-inf?"
    assert (done.returncode, done.stdout, done.stderr) == (
        2,
        "",
        f"tracer: {project}/pyproject.toml: {advice}\n",
    )
    assert run_python("-m", "tracer", "run", "-c", "print('ran')", cwd=project, TRACER="0").stdout == "ran\n"


def test_a_file_saved_on_windows(project):
    expected = read(project, TABLE)
    assert expected["hide"] == ["one", "two"]
    assert read(project, ("# é\n" + TABLE).replace("\n", "\r\n").encode("utf-8-sig")) == expected


def test_every_key(project):
    table = """
        [tool.op-tracer]
        adapters = ["asyncio", "dask"]
        builds = "jobs:Job"
        runs = ["jobs:run:job"]
        check_nan_inf = true
        dump-on = "USR1"
        notes = "attached"
        propagate = true
        report = "logs/failures.jsonl"
        show = ["shop"]
        signals = false
    """
    options = read(project, table)
    assert options == {
        "adapters": ["asyncio", "dask"],
        "builds": ["jobs:Job"],
        "runs": ["jobs:run:job"],
        "check_nan_inf": True,
        "dump_on": "USR1",
        "notes": True,
        "propagate": True,
        "report": os.path.join(project, "logs/failures.jsonl"),
        "show": ["shop"],
        "signals": False,
    }
    assert options_in(flags_for(options)) == options
    assert read(project, "[tool.op-tracer]\nnotes = false\nadapters = []") == {
        "notes": False,
        "adapters": ["none"],
    }


@pytest.mark.parametrize(
    "content, cause",
    [
        ('[tool.op-tracer]\nfull = "yes"', "full in [tool.op-tracer] must be true or false, not 'yes'"),
        ("[tool.op-tracer]\nhide = [1]", "must be a list of strings"),
        ("[tool.op-tracer]\ncontext = true", "must be a whole number"),
        ("[tool.op-tracer]\ncontext = -1", "0 or more"),
        ("[tool.op-tracer]\nreport = true", "must be a string"),
        ('[tool.op-tracer]\nnotes = "on"', '"printed", "attached" or false'),
        ("[tool.op-tracer]\nzzz = 1", "the keys are adapters, builds"),
        ("[tool.op_tracer]\nfull = true", "is named [tool.op-tracer], not [tool.op_tracer]"),
        ("[tool.tracer]\ncheck_nan_inf = true", "not [tool.tracer]"),
        ("[tools.Op-Tracer]\nfull = true", "not [tools.Op-Tracer]"),
        ("[op-tracer]\nfull = true", "not [op-tracer]"),
        ('[tool.op-tracer]\nreport = "C:\\temp\\new.jsonl"', "in single quotes"),
        ("[tool]\nop-tracer = 1", "must be a table"),
        ("tool = 'op-tracer'", "must be a table"),
        ("[tool.op-tracer]\nfull = ", "Invalid value"),
        (TABLE.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_wrong_file_names_the_cause(project, content, cause):
    with pytest.raises(UsageError) as refusal:
        read(project, content)
    assert str(refusal.value).startswith(f"{project}/pyproject.toml: ") and cause in str(refusal.value)


def test_another_tool_may_be_named_tracer(project):
    assert read(project, "[tool.tracer]\nfull = true\nendpoint = 'localhost'") == {}


def test_a_file_that_does_not_name_the_tracer_cannot_stop_the_program(project):
    assert read(project, b"[tool.other\n\xff") == {}
    assert read(project, '[project]\ndependencies = ["op-tracer"]') == {}


@pytest.mark.parametrize("place", ["printed", "attached"])
def test_the_keyword_for_notes_takes_the_words_of_the_file(project, place):
    in_file = read(project, f'[tool.op-tracer]\nnotes = "{place}"')
    assert tracer.Options(notes=place).notes == tracer.Options(**in_file).notes

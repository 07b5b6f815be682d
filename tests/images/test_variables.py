"""--env-file and -e."""

import subprocess

import pytest
from conftest import BUILD

TEXT = '# a comment\n\nA=1\n  B=two words \nexport C="quoted"#kept\nD=caf\u00e9=\nE=\nOWN \nUNSET\n'
EXPECTED = 'A=1\nB=two words \nC="quoted"#kept\nD=caf\u00e9=\nE=\nOWN=passed\n'


def read(path, *options):
    command = [BUILD / "tests/images/variables", *options, "--env-file", path]
    return subprocess.run(command, capture_output=True, env={"OWN": "passed"})


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, ending, encoding):
    for text in (TEXT, TEXT.rstrip(), TEXT.removeprefix("# a comment\n\n")):
        (tmp_path / "env").write_bytes(text.replace("\n", ending).encode(encoding))
        assert read(tmp_path / "env").stdout.decode() == EXPECTED


def test_the_command_line_comes_after_a_file_and_so_wins(tmp_path):
    (tmp_path / "env").write_text("A=file\n")
    assert read(tmp_path / "env", "-e", "A=line").stdout == b"A=file\nA=line\n"


@pytest.mark.parametrize(
    ("contents", "reason"),
    [
        (b"A=1\r\n\r\nKEY = hunter2\r\n", b"line 3 of"),
        (b"=hunter2", b"line 1 of"),
        (b"KEY: hunter2", b"line 1 of"),
        (b"KEY=hunter2\0", b"not text"),
        (b"\xff\xfeK", b"not text"),
        (b"KEY=" + b"hunter2" * (1 << 19), b"up to 2 MiB"),
    ],
    ids=range(6),
)
def test_a_mistake_is_named_without_its_value(tmp_path, contents, reason):
    (tmp_path / "env").write_bytes(contents)
    result = read(tmp_path / "env")
    assert (result.returncode, result.stdout) == (1, b"")
    assert reason in result.stderr
    assert b"hunter2" not in result.stderr


def test_a_missing_file_is_refused(tmp_path):
    assert b"cannot read the file of variables" in read(tmp_path / "absent").stderr


def test_a_malformed_option_is_not_repeated(tmp_path):
    assert b"cannot be '=...'" in read(tmp_path, "-e", "=hunter2").stderr


@pytest.mark.parametrize("value", ['"hunter2"', "'hunter2'", "hunter2 # old"])
def test_a_value_that_a_shell_would_trim_stays_and_gets_one_warning(tmp_path, value):
    (tmp_path / "env").write_text(f"# X='a'\nA=it's#fine\nB={value}\nC={value}\n")
    result = read(tmp_path / "env")
    assert result.stdout.decode() == f"A=it's#fine\nB={value}\nC={value}\n"
    (warning,) = result.stderr.decode().splitlines()
    assert "line 3 of" in warning
    assert "hunter2" not in warning

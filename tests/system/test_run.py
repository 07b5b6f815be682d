"""jiffy run: what a command gets, and what comes back from it."""

import base64
import fcntl
import os
import pty
import random
import signal
import struct
import termios

import pytest
from harness import MIB, ORDINARY_ID, assert_refused, finish

ALL_BYTES = bytes(range(256))
PRINT_ALL_BYTES = "printf '" + "".join(f"\\{byte:o}" for byte in ALL_BYTES) + "'"


def test_arguments_arrive_unchanged(base):
    words = ["", "two words", "$HOME", "--json", "line\nbreak", "é", "x" * 100_000]
    assert base.run_output(["printf", "%s|", *words]) == "".join(f"{word}|" for word in words)


def test_a_command_runs_as_root_with_no_input_and_none_of_the_callers_variables(base):
    script = 'id -u; pwd; cat; echo "$HOME ${JIFFY_HOME-unset}"; [ -t 1 ] || echo pipe'
    assert base.run_output(script, feed=b"unread") == "0\n/\n/root unset\npipe\n"


def test_options_set_the_environment_the_folder_and_the_user(base):
    options = ["-e", "A=b=c d", "-e", "PASSED", "-w", "/new/folder", "-u", "nobody:5"]
    script = 'echo "$A,$PASSED,$PWD" >/dev/stdout; id -u; id -g'
    output = base.run_output(script, *options, env={**base.environment, "PASSED": "on"})
    assert output == "b=c d,on,/new/folder\n65534\n5\n"


def test_streams_stay_apart_and_exact_and_the_status_is_the_commands(base):
    result = base.run(f"{PRINT_ALL_BYTES}; printf 'a\\r\\n\\377' >&2; exit 42")
    assert (result.returncode, result.stdout, result.stderr) == (42, ALL_BYTES, b"a\r\n\xff")


@pytest.mark.parametrize(
    ("command", "status", "complaint"),
    [
        ("kill -USR1 $$", 128 + signal.SIGUSR1, b""),
        (["/etc/passwd"], 126, b"jiffy: /etc/passwd: Permission denied\n"),
        (["absent"], 127, b"jiffy: absent: command not found\n"),
    ],
    ids=["signal", "not executable", "not found"],
)
def test_other_statuses_are_a_shells(base, command, status, complaint):
    result = base.run(command)
    assert (result.returncode, result.stderr) == (status, complaint)


def test_an_unknown_user_is_a_failure_of_jiffys_own(base):
    assert_refused(base.run(["true"], "-u", "stranger"), "no user", "stranger")


def test_a_background_process_does_not_hold_the_result_back(base):
    assert base.run_output("sleep 1000 & echo started") == "started\n"


@pytest.mark.parametrize("size", [16, pytest.param(256, marks=pytest.mark.long)])
def test_many_mib_of_random_bytes_pass_through_cat_unchanged(base, folder, size):
    block = random.randbytes(MIB + 256)
    given, returned = folder / "given", folder / "returned"
    with given.open("wb") as file:
        for shift in range(size):
            file.write(block[shift : shift + MIB])
    with given.open("rb") as source, returned.open("wb") as sink:
        result = base.run(["cat"], "-i", stdin=source, stdout=sink)
    assert (result.returncode, result.stderr) == (0, b"")
    assert returned.stat().st_size == size * MIB
    with returned.open("rb") as file:
        assert [i for i in range(size) if file.read(MIB) != block[i : i + MIB]] == []


def test_input_flows_while_output_does_and_the_rest_may_stay_unread(base):
    data = random.randbytes(4 * MIB)
    result = base.run(["head", "-c", str(MIB // 2)], "-i", feed=data)
    assert result.returncode == 0
    assert result.stdout == data[: MIB // 2]


def test_a_reader_that_leaves_ends_the_command(base):
    process = base.run_until_ready("yes ready")
    process.stdout.close()
    assert process.wait() == 128 + signal.SIGPIPE


def test_a_terminal_has_the_callers_size_and_takes_keys(base):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 31, 97, 0, 0))
    before = termios.tcgetattr(theirs)
    script = 'stty size; read line; echo "got $line" >&2; exec sleep 1000'
    process = base.start(*base.run_arguments(script, "-it"), stdin=theirs, stdout=theirs)
    with open(ours, "r+b", buffering=0) as terminal:
        assert terminal.readline() == b"31 97\r\n"
        terminal.write(b"keys\r")
        assert [terminal.readline(), terminal.readline()] == [b"keys\r\n", b"got keys\r\n"]
        terminal.write(b"\x03")
        assert process.wait() == 128 + signal.SIGINT
        assert termios.tcgetattr(theirs) == before
    os.close(theirs)


def test_signals_are_passed_on_and_the_third_plea_kills(base):
    script = 'for s in HUP INT TERM; do trap "echo $s" $s; done; echo ready; while :; do read; done'
    reader, writer = os.pipe()
    process = base.run_until_ready(script, "-i", stdin=reader)
    for name in ("HUP", "INT", "TERM"):
        process.send_signal(signal.Signals[f"SIG{name}"])
        os.write(writer, b"\n")
        assert process.stdout.readline() == f"{name}\n".encode()
    process.terminate()
    assert finish(process).returncode == 128 + signal.SIGKILL
    os.close(reader)
    os.close(writer)


def test_json_holds_the_whole_result(base):
    result = base.run_json("echo é; printf 'a\\377' >&2; exit 3")
    timings, memory = result.pop("timings_us"), result.pop("memory")
    assert result.pop("id") and result.pop("process_id") > 1
    assert result == {
        "exit_code": 3,
        "stdout": "é\n",
        "stderr": "a\ufffd",
        "stderr_base64": base64.b64encode(b"a\xff").decode(),
        "truncated": False,
        "timed_out": False,
        "oom_killed": False,
        "output_limit_hit": False,
        "disk_limit_hit": False,
        "network": {"sent": 0, "received": 0, "refused": 0, "ports": []},
    }
    total = timings.pop("total")
    assert set(timings) == {"prepare", "jail", "restore", "reseed", "start", "run", "teardown"}
    assert min(timings.values()) > 0
    assert sum(timings.values()) <= total
    assert memory["restore_mode"] == "auto"
    assert memory["pages_dirtied"] > 0


def test_json_keeps_16_mib_of_a_stream(base):
    script = 'yes "$0" | dd bs=1M count=17 iflag=fullblock 2>/dev/null; echo end >&2'
    result = base.run_json(["sh", "-c", script, "x" * 65535])
    assert (len(result["stdout"]), result["stderr"]) == (16 * MIB, "end\n")
    assert (result["exit_code"], result["truncated"]) == (0, True)


def test_json_reports_a_failure_as_an_error_object(fresh):
    result = fresh.run_json(["true"], "--snapshot=absent")
    assert list(result) == ["error"]
    assert result["error"]["code"] == "not_found"
    assert "jiffy snapshot create absent" in result["error"]["message"]


def test_root_copies_a_folder_out_into_one_of_another_users(base, folder):
    (folder / "out").mkdir(0o700)
    os.chown(folder / "out", ORDINARY_ID, ORDINARY_ID)
    base.run_output("mkdir -p /out/d; echo made >/out/d/file", f"--copy-out=/out:{folder}")
    assert (folder / "out/d/file").read_text() == "made\n"
    assert (folder / "out/d/file").stat().st_uid == 0

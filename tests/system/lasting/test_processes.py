"""Commands that outlast the call that started them, shell sessions, defaults, and single files."""

import asyncio
import json
import signal
import tarfile

import pytest
from harness import assert_refused, finish, wait_until
from kept import Box


@pytest.fixture(scope="module")
def box(jiffyvm, base):
    with jiffyvm.Sandbox("base") as box:
        yield box


def test_another_program_lists_waits_for_and_attaches_to_a_command(base):
    kept = Box.start(base, "--default-env=WORD=said", "--default-workdir=/tmp")
    script = 'echo "$WORD in $PWD"; read -r line; echo "got $line" >&2; exit 7'
    number = json.loads(kept.output(script, "-d", "-i", "--json"))["process_id"]
    (listed,) = base.json("top", kept.name)
    assert (listed["id"], listed["running"], listed["arguments"][2]) == (number, True, script)
    assert_refused(base.call("wait", "--timeout=0.1s", kept.name, str(number)), "running")
    attached = base.call("attach", "-i", kept.name, str(number), feed=b"it\n")
    assert (attached.returncode, attached.stdout, attached.stderr) == (
        7,
        b"said in /tmp\n",
        b"got it\n",
    )
    assert base.call("wait", kept.name, str(number)).returncode == 7
    assert_refused(base.call("kill", kept.name, "99999"), "99999")


@pytest.mark.long
def test_the_command_signals_follows_a_log_and_handles_files(base):
    kept = Box.start(base)
    following = base.start("logs", "-f", kept.name)
    kept.output("echo early; sleep 999", "-d")
    number = str(base.json("top", kept.name)[0]["id"])
    assert following.stdout.readline() == b"early\n"
    base.output("kill", "-s", "TERM", kept.name, number)
    assert base.call("wait", kept.name, number).returncode == 128 + signal.SIGTERM

    base.output("file", "mkdir", kept.name, "/a/b")
    watching = base.start("file", "watch", kept.name, "/a")
    assert b"watching" in watching.stderr.readline()
    kept.output("printf 0123456789 >/x")
    base.output("file", "mv", kept.name, "/x", "/a/b/y")
    assert watching.stdout.readline() == b"created b/y\n"
    assert base.output("file", "cat", "--offset=3", "--length=4", kept.name, "/a/b/y") == "3456"
    kept.stop()
    assert (finish(watching).returncode, finish(following).returncode) == (125, 0)


def test_a_spawned_command_is_polled_waited_for_and_found_again(jiffyvm, box):
    process = box.spawn("echo one; read -r _; echo two; sleep 999", hold_input=True)
    number = process.started()
    assert next(process).text == "one\n" and process.poll() is None
    with pytest.raises(jiffyvm.LimitError, match="still running"):
        process.wait(0.05)
    process.detach()

    with box.process(number, stdin=True) as again:
        assert next(again).text == "one\n"
        again.write("\n")
        assert next(again).text == "two\n"
    (listed,) = (each for each in box.processes() if each.id == number)
    assert (listed.running, listed.exit_code, listed.has_input) == (True, None, True)
    box.send_signal(number, signal.SIGTERM)
    ended = box.process(number).wait()
    assert (ended.signal, ended.stdout, ended.process_id) == (signal.SIGTERM, "one\ntwo\n", number)
    with pytest.raises(jiffyvm.NotFoundError):
        box.process(99999)


def test_a_wait_ends_in_time_with_a_listener_and_under_a_flood(jiffyvm, box):
    for options in {}, {"on_output": lambda _: None}:
        with box.spawn("yes", output_limit=10, **options) as process:
            assert process.started() > 1 and process.poll() is None
            with pytest.raises(jiffyvm.LimitError):
                process.wait(0.1)


@pytest.mark.long
def test_only_recent_output_and_the_last_commands_are_kept(box):
    talker = box.spawn("seq 100000")
    number = talker.started()
    talker.wait()
    again = box.process(number).wait()
    assert again.truncated and again.stdout.endswith("99999\n100000\n")
    assert 64 << 10 <= len(again.stdout) < 300 << 10
    for _ in range(66):
        box.spawn(["true"]).wait()
    assert len(box.processes()) == 64


def check_session(box):
    def run(line, **options):
        return box.run(line, session="main", **options)

    run(
        "mkdir -p '/tmp/a b'; cd '/tmp/a b'; plain=\"it's\"; export SHARED='1\n2'; umask 027"
    ).check()
    assert run("cd /; lost=1; sleep 999", timeout=0.5).timed_out
    shown = run('echo "$PWD $plain $lost"; sh -c \'echo "$SHARED$plain"\'; umask; exit 3')
    assert (shown.exit_code, shown.stdout, shown.stderr) == (3, "/tmp/a b it's \n1\n2\n0027\n", "")
    assert run(["echo", "$plain", "a  b"]).stdout == "$plain a  b\n"
    assert run("if").exit_code == 2 and run("pwd").stdout == "/tmp/a b\n"
    assert box.run('echo "$PWD$SHARED"', session="other").stdout == "/\n"


def test_a_session_keeps_its_folder_and_variables_and_survives_a_time_out(box):
    check_session(box)


@pytest.mark.long
@pytest.mark.time_limit(600)
def test_sessions_in_bash_and_in_dash(jiffyvm, userland):
    with jiffyvm.Sandbox(userland, memory="256M", cwd="/") as box, box.fork() as plain:
        check_session(box)
        box.run("f() { echo ${words[1]}; }; words=(a b)", session="main").check()
        assert box.run("f", session="main").stdout == "b\n"
        plain.files.remove("/bin/bash")
        check_session(plain)


def test_defaults_reach_every_command_and_outlast_a_reset(jiffyvm, base):
    show = 'echo "$A$B $PWD $(id -u)"'
    with jiffyvm.Sandbox("base", env={"A": "a"}, cwd="/tmp", user="12") as box:
        assert box.run(show).stdout == "a /tmp 12\n"
        assert box.run(show, env={"A": "own"}, cwd="/", user="0").stdout == "own / 0\n"
        box.update(env={"B": "b"}, cwd="/etc")
        box.reset()
        assert box.run(show).stdout == "ab /etc 12\n"


def test_alone_leaves_nothing_in_the_background(box):
    box.run("setsid sleep 876 >/dev/null 2>&1 &", alone=True).check()
    wait_until(lambda: "sleep 876" not in box.run(["ps"]).stdout)


def test_a_kill_reaches_what_an_ended_command_has_left(box):
    starter = box.spawn("sleep 765 >/dev/null 2>&1 &")
    starter.wait()
    wait_until(lambda: "sleep 765\n" in box.run(["ps"]).stdout)
    box.send_signal(starter.started())
    wait_until(lambda: "sleep 765" not in box.run(["ps"]).stdout)


def test_folders_renames_ranges_and_watching(jiffyvm, box):
    files = box.files
    files.mkdir("/w/sub", mode=0o700)
    files.mkdir("/w/sub", exist_ok=True)
    with pytest.raises(FileExistsError):
        files.mkdir("/w/sub")
    assert files.stat("/w/sub").mode == 0o700
    with files.watch("/w") as watcher:
        assert watcher.next(0) is None
        files.write("/w/sub/a", "0123")
        files.append("/w/sub/a", "456789")
        files.rename("/w/sub/a", "/w/sub/b")
        files.remove("/w/sub/b")
        seen = []
        while not seen or seen[-1] != ("removed", "sub/b"):
            event = watcher.next(60)
            seen.append((event.kind, event.path))
    wanted = [
        ("created", "sub/a"),
        ("written", "sub/a"),
        ("renamed", "sub/a"),
        ("created", "sub/b"),
    ]
    assert [event for event in dict.fromkeys(seen) if event in wanted] == wanted

    box.run("printf 0123456789 >/w/ten; ln -s w /link").check()
    assert [files.read_range("/w/ten", *span) for span in ((0, 2), (8, 5), (99, 1))] == [
        b"01",
        b"89",
        b"",
    ]
    assert files.resolve("/link/sub/../ten") == "/w/ten"
    with pytest.raises(jiffyvm.NotFoundError):
        files.watch("/absent")
    with pytest.raises(PermissionError):
        files.as_user("12").rename("/w/ten", "/w/mine")


def test_a_tar_stream_keeps_owners_only_if_asked_to(box, folder):
    box.run("mkdir /t; touch /t/f; chown 5:6 /t/f; chmod 4755 /t/f").check()
    with (folder / "t.tar").open("w+b") as archive:
        box.files.download_tar("/t", archive, keep_set_id=True)
        for name, options in ("/kept", {"keep_owners": True}), ("/given", {"mode": 0o750}):
            archive.seek(0)
            box.files.upload_tar(archive, name, **options)
    assert tarfile.is_tarfile(folder / "t.tar")
    assert box.run("stat -c '%u:%g %a' /kept/t/f /given/t/f").stdout == "5:6 4755\n0:0 750\n"


def test_a_connection_reaches_the_guests_loopback_with_no_network(jiffyvm, base):
    async def scenario():
        async with jiffyvm.AsyncSandbox("base") as box:
            with pytest.raises(jiffyvm.GuestError, match="refused"):
                await (await box.connect(81)).wait()
            (await box.run("httpd -p 127.0.0.1:81 -h /etc")).check()
            async with await box.connect(81) as connection:
                connection.write("GET /hostname HTTP/1.0\r\n\r\n")
                return b"".join([piece.data async for piece in connection])

    assert asyncio.run(scenario()).endswith(b"\r\n\r\njiffy\n")

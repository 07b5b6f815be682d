"""The jiffyvm package's sandboxes, processes, files, pools and snapshots, with real guests."""

import asyncio
import errno
import os
import pickle
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import MIB, wait_until

pytestmark = pytest.mark.usefixtures("base")

SLEEPER = "setsid sleep 987 & echo ready; sleep 987"
SLEEPERS = "pidof sleep"


@pytest.fixture(scope="module")
def box(jiffyvm, base):
    with jiffyvm.Sandbox("base") as box:
        yield box


@pytest.fixture(scope="module")
def pool(jiffyvm, base):
    with jiffyvm.Pool("base", 1, max_vms=2, wait=0.2) as pool:
        yield pool


def monitors():
    """The process ids of this process's own."""
    children = [
        pid for t in Path("/proc/self/task").iterdir() for pid in read(t / "children").split()
    ]
    return {int(pid) for pid in children if read(Path("/proc", pid, "comm")).strip() == "jiffy-vmm"}


def read(path):
    try:
        return path.read_text()
    except OSError:
        return ""


def press_control_c(_output):
    """From another thread, once the caller is waiting again."""
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()


def test_a_result_has_both_streams_and_the_status(jiffyvm, box):
    script = "echo $A $PWD $(id -u); printf '\\377' >&2; exit 3"
    result = box.run(script, env={"A": "é $x"}, cwd="/tmp", user="7")
    assert (result.exit_code, result.stdout, result.ok) == (3, "é $x /tmp 7\n", False)
    assert (result.stderr_bytes, result.stderr, result.sandbox_id) == (b"\xff", "\ufffd", box.id)
    with pytest.raises(jiffyvm.CommandError, match="status 3") as caught:
        result.check()
    assert pickle.loads(pickle.dumps(caught.value)).result == result
    assert box.run(["echo", "$A; *"]).check().stdout == "$A; *\n"


def test_input_beyond_the_window_arrives_and_output_beyond_the_limit_is_only_streamed(box):
    data, pieces = os.urandom(MIB), []
    result = box.run(["cat"], input=data, output_limit="1K", on_output=pieces.append)
    assert b"".join(piece.data for piece in pieces) == data
    assert (result.stdout_bytes, result.truncated, result.exit_code) == (data[:1024], True, 0)


def test_a_time_out_is_a_result(box):
    result = box.run("sleep 987", timeout=0.5)
    assert (result.timed_out, result.exit_code) == (True, 124)


def test_a_process_converses_and_a_split_character_stays_whole(box):
    script = "printf '\\303'; read a; printf '\\251'$a; cat >&2"
    with box.spawn(script, stdin=True) as process:
        first = next(process)
        assert (first.stream, first.data, first.text) == ("stdout", b"\xc3", "")
        process.write("x\n")
        assert next(process).text == "éx"
        process.write(b"rest")
        process.close_input()
        assert [(each.stream, each.text) for each in process] == [("stderr", "rest")]
        assert process.wait().stdout == "éx"


def test_leaving_a_process_or_control_c_ends_all_of_the_command(box):
    with box.spawn(SLEEPER) as process:
        assert next(process).text == "ready\n"
        assert box.run(SLEEPERS).stdout
    assert box.run(SLEEPERS).stdout == ""
    with pytest.raises(KeyboardInterrupt):
        box.run(SLEEPER, on_output=press_control_c)
    assert box.run(SLEEPERS).stdout == ""


def test_a_blocked_call_leaves_other_threads_free(box):
    waiting = threading.Event()
    script = "mkfifo /pipe; echo; cat /pipe"
    with ThreadPoolExecutor() as threads:
        reader = threads.submit(box.run, script, on_output=lambda _: waiting.set())
        assert waiting.wait(60)
        box.run("echo through >/pipe").check()
        assert reader.result().stdout == "\nthrough\n"


def test_a_file_error_has_its_usual_class_as_well(jiffyvm, box):
    with pytest.raises(IsADirectoryError):
        box.files.read("/etc")
    with pytest.raises(PermissionError):
        box.files.read("/proc/sys/vm/drop_caches")
    with pytest.raises(jiffyvm.GuestError) as caught:
        box.files.list("/etc/hosts")
    copy = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(copy, NotADirectoryError)
    assert (copy.errno, str(copy)) == (errno.ENOTDIR, str(caught.value))
    assert not box.files.exists("/etc/hosts/below")
    assert not box.files.exists("/missing")


def test_files_can_be_used_with_a_users_own_permissions(box, tmp_path):
    box.run("mkdir -m 700 /private; touch /private/file").check()
    files = box.files.as_user("nobody")
    for operation in (files.read, files.stat, files.list, files.remove):
        with pytest.raises(PermissionError):
            operation("/private/file")
    with pytest.raises(PermissionError):
        files.write("/etc/missing/file", "")
    with pytest.raises(PermissionError):
        files.download("/private", tmp_path)
    assert (files.exists("/private/file"), box.files.exists("/private/file")) == (False, True)
    files.write("/tmp/own/file", "mine")
    assert (files.read("/tmp/own/file"), files.stat("/tmp/own").uid) == ("mine", 65534)


def test_on_output_gets_output_while_nobody_waits(jiffyvm, box):
    sizes = []
    script = "head -c 1500000 /dev/zero; read -r _; echo end; exit 3"
    with box.spawn(script, stdin=True, on_output=lambda out: sizes.append(len(out.data))) as server:
        wait_until(lambda: sum(sizes) == 1_500_000)
        server.write("\n")
        assert b"".join(output.data for output in server) == bytes(1_500_000) + b"end\n"
        assert server.wait().exit_code == 3

    failing = box.spawn("echo a; echo b >&2", on_output=lambda _: 1 / 0)
    with failing, pytest.raises(ZeroDivisionError):
        failing.wait()

    box.spawn("read -r _; echo detached", stdin=True, on_output=print).detach()
    wait_until(lambda: "detached" in box.log())

    async def serve():
        heard = asyncio.Event()
        async with jiffyvm.AsyncSandbox("base") as other:
            async with await other.spawn(SLEEPER, on_output=lambda _: heard.set()):
                await heard.wait()
            return await other.run(SLEEPERS)

    assert asyncio.run(serve()).stdout == ""


@pytest.mark.long
@pytest.mark.time_limit(1200)
def test_a_sandbox_with_all_the_background_processes_that_it_can_hold_still_closes(jiffyvm):
    jiffyvm.volumes.create("crowded", size="64M")
    jiffyvm.Snapshot.create("roomy", "probe", memory="1G").close()
    with jiffyvm.Sandbox("roomy", volumes=["crowded:/v"]) as box:
        for _ in range(1024):
            box.run("sleep 9999 &").check()
        with pytest.raises(jiffyvm.GuestError, match="too many commands"):
            box.run("true")
        box.files.write("/v/file", "kept")
    with jiffyvm.Sandbox("base", volumes=["crowded:/v:ro"]) as box:
        assert box.files.read("/v/file") == "kept"
    jiffyvm.volumes.remove("crowded")
    jiffyvm.Snapshot.remove("roomy")


def test_output_that_was_cut_is_no_success(jiffyvm, box):
    result = box.run("seq 1000", output_quota="1K")
    assert (result.exit_code, result.truncated) == (137, True)
    with pytest.raises(jiffyvm.CommandError, match="output_quota"):
        result.check()


def test_files_go_in_and_out(jiffyvm, box, tmp_path):
    box.files.write("/a/b/text", "é\n", mode=0o750)
    box.files.write("/a/bytes", b"\0\xff")
    assert (box.files.read("/a/b/text"), box.files.read_bytes("/a/bytes")) == ("é\n", b"\0\xff")
    assert [(f.name, f.type) for f in box.files.list("/a")] == [("b", "folder"), ("bytes", "file")]
    box.files.download("/a", tmp_path / "copy")
    box.files.upload(tmp_path / "copy", "/again")
    info = box.files.stat("/again/b/text")
    assert (info.name, info.size, info.mode & 0o777) == ("text", 3, 0o750)
    with pytest.raises(jiffyvm.LimitError):
        box.files.read("/a/b/text", limit=2)
    box.files.remove("/a")
    assert not box.files.exists("/a")
    with pytest.raises(FileNotFoundError, match="/a/bytes"):
        box.files.read("/a/bytes")


def test_a_fork_starts_from_its_parent_and_a_closed_one_ends_its_calls(jiffyvm, box):
    box.files.write("/note", "parent")
    waiting = threading.Event()
    with ThreadPoolExecutor() as threads, box.fork() as child:
        pid = child.statistics().monitor_pid
        assert child.run("cat /note; echo child >/note").stdout == "parent"
        call = threads.submit(child.run, SLEEPER, on_output=lambda _: waiting.set())
        assert waiting.wait(60) and pid in monitors()
    assert isinstance(call.exception(), jiffyvm.JiffyError)
    assert pid not in monitors()
    assert box.files.read("/note") == "parent"
    with pytest.raises(jiffyvm.StateError, match="closed"):
        child.run("true")


def test_a_forked_python_neither_uses_nor_ends_its_parents_sandbox(jiffyvm, box):
    if (pid := os.fork()) == 0:
        try:
            box.close()
            box.run("true")
        except jiffyvm.StateError as error:
            os._exit(7 if "parent process" in str(error) else 1)
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 7
    assert box.run("true").ok


def test_errors_say_what_is_wrong(jiffyvm, box):
    with pytest.raises(jiffyvm.NotFoundError, match="nothing"):
        jiffyvm.Sandbox("nothing")
    with pytest.raises(jiffyvm.InvalidError, match="memory is fixed"):
        jiffyvm.Sandbox("base", memory="1G")
    with pytest.raises(jiffyvm.InvalidError, match="a b"):
        jiffyvm.Sandbox("base", allow="a b")
    with pytest.raises(jiffyvm.SetupError, match="needs Python"):
        box.run_code("1")
    box.pause()
    with pytest.raises(jiffyvm.StateError, match="paused"):
        box.run("true")
    box.resume()


def test_a_pool_gives_each_call_its_own_vm_up_to_its_limit(jiffyvm, pool):
    def take():
        wait_until(lambda: pool.ready)
        return pool.take()

    with take() as first, take():
        first.files.write("/mark", "")
        with pytest.raises(jiffyvm.LimitError):
            pool.run("true")
    wait_until(lambda: pool.ready)
    assert pool.run("ls /mark || cat", input="fresh").stdout == "fresh"


def test_cancelling_a_task_ends_its_work_while_the_loop_goes_on(jiffyvm):
    async def cancel(runner):
        ready = asyncio.Event()
        flood = "setsid sleep 987 & exec yes"
        task = asyncio.create_task(runner.run(flood, on_output=lambda _: ready.set()))
        await ready.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    async def scenario():
        async with jiffyvm.AsyncPool("base", 1, max_vms=1) as pool:
            await cancel(pool)
            async with await pool.take() as box:  # which needs the cancelled call's VM to be gone
                await cancel(box)
                calls = box.run("pidof sleep yes"), box.run("cat", input="x")
                assert [result.stdout for result in await asyncio.gather(*calls)] == ["", "x"]
                async with await box.spawn("echo out") as process:
                    assert [output.text async for output in process] == ["out\n"]

    before = monitors()
    asyncio.run(scenario())
    wait_until(lambda: monitors() <= before)


def test_tasks_that_wait_for_a_full_pool_take_few_threads(jiffyvm):
    async def scenario():
        async with jiffyvm.AsyncPool("base", 1, max_vms=1, wait=2) as pool, await pool.take():
            calls = asyncio.gather(*(pool.run("true") for _ in range(100)), return_exceptions=True)
            await asyncio.sleep(0.5)
            return threading.active_count(), await calls

    threads, errors = asyncio.run(scenario())
    assert threads < 50 and {type(error) for error in errors} == {jiffyvm.LimitError}


def test_a_start_that_is_cancelled_leaves_no_vm(jiffyvm):
    async def scenario():
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(jiffyvm.AsyncSandbox("base", name="abandoned"), 0.001)

    threads = threading.active_count()
    asyncio.run(scenario())
    wait_until(lambda: threading.active_count() <= threads)
    assert "abandoned" not in jiffyvm.Sandbox.names()


@pytest.mark.long
def test_a_kept_sandbox_outlives_its_object(jiffyvm, base):
    with jiffyvm.Sandbox("base", name="lasting") as box:
        box.files.write("/note", "kept")
    assert base.output("exec", "lasting", "cat", "/note") == "kept"
    jiffyvm.Sandbox.attach("lasting").stop()
    assert "lasting" not in jiffyvm.Sandbox.names()


@pytest.mark.long
def test_a_checkpoint_is_stored_exported_and_loaded(jiffyvm, box, tmp_path):
    box.files.write("/note", "saved")
    with box.checkpoint("saved") as saved:
        saved.verify()
        saved.export(tmp_path / "export")
    jiffyvm.Snapshot.remove("saved")
    with jiffyvm.Snapshot.load("loaded", tmp_path / "export") as loaded:
        assert (loaded.name, loaded.info.memory_size) == ("loaded", 192 * MIB)
        with jiffyvm.Pool(loaded, 1) as pool:
            jiffyvm.Snapshot.remove("loaded")
            assert pool.run("cat /note").stdout == "saved"
    assert not {"saved", "loaded"} & set(jiffyvm.Snapshot.names())


@pytest.mark.long
def test_a_set_up_that_fails_or_is_interrupted_makes_no_snapshot(jiffyvm):
    before, options = monitors(), {"image": "probe", "memory": "128M"}
    with pytest.raises(jiffyvm.SetupError, match=r"status 4: why\\x1b"):
        jiffyvm.Snapshot.create("never", setup="printf 'why\\033' >&2; exit 4", **options)
    with pytest.raises(KeyboardInterrupt):
        jiffyvm.Snapshot.create("never", setup=SLEEPER, on_output=press_control_c, **options)
    assert "never" not in jiffyvm.Snapshot.names()
    assert monitors() <= before


@pytest.mark.long
def test_a_volume_outlasts_its_sandbox(jiffyvm):
    jiffyvm.volumes.create("notes", size="64M")
    with jiffyvm.Sandbox("base", volumes="notes:/notes") as box:
        box.files.write("/notes/a", "lasts")
        assert jiffyvm.volumes.describe("notes").has_writer
    with jiffyvm.Sandbox("base", volumes=["notes:/in:ro"]) as box:
        assert box.files.read("/in/a") == "lasts"
    jiffyvm.volumes.remove("notes")
    assert "notes" not in jiffyvm.volumes.names()


@pytest.mark.long
def test_a_lifetime_ends_a_sandbox_and_says_so(jiffyvm):
    jiffyvm.volumes.create("shared", size="64M")
    with jiffyvm.Sandbox("base", lifetime=3, volumes="shared:/in:ro") as box:
        time.sleep(4)
        with pytest.raises(jiffyvm.LimitError, match="life"):
            box.check()
    jiffyvm.volumes.remove("shared")


@pytest.mark.long
def test_a_network_policy_holds_and_a_fork_inherits_or_replaces_it(jiffyvm, world):
    fetch = "wget -qO- good.test/hello; wget -qO- evil.test/hello"
    with jiffyvm.Sandbox("base", allow=["good.test"], net=True) as box:
        assert box.run(fetch).stdout == "hello\n"
        assert "evil.test" in box.log("network")
        with box.fork() as same, box.fork(net=False) as cut_off:
            assert (same.run(fetch).stdout, cut_off.run(fetch).stdout) == ("hello\n", "")
    assert {host for host, _ in world.http.seen} == {"good.test"}

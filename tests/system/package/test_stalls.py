"""No sandbox holds up another's calls, and what takes long can be cancelled."""

import asyncio
import contextlib
import os
import re
import signal
import threading

import pytest
from harness import wait_until
from test_python import monitors

pytestmark = pytest.mark.usefixtures("base")

SHUTDOWN_SECONDS = 5  # for which the library waits before it asks a monitor why a command broke off

# As large as the guest's kernel will make them, to a part of the disk that holds nothing.
FLOOD = """
cat /sys/block/vda/queue/max_hw_sectors_kb >/sys/block/vda/queue/max_sectors_kb
for i in 1 2 3 4; do
    while dd if=/dev/vda of=/dev/null bs=16M skip=256 iflag=direct 2>/dev/null; do :; done &
done
sleep 1; cut -c 1-30 /sys/block/vda/stat; wait
"""


async def cancel(task):
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


def working():
    return [thread for thread in threading.enumerate() if thread.name == "jiffyvm"]


def test_a_monitor_that_never_answers_holds_up_no_other_call(jiffyvm, base, monkeypatch):
    async def scenario():
        async with jiffyvm.AsyncSandbox("base") as other:
            monkeypatch.setenv("JIFFY_LIBEXEC", str(base.with_monitor("never-answers").helpers))
            async with jiffyvm.AsyncSandbox("base") as stuck:
                waiting = [asyncio.create_task(stuck.run("true"))]
                await asyncio.sleep(SHUTDOWN_SECONDS + 1)
                # The question to the monitor is now under way, and these come behind it.
                calls = stuck.statistics(), stuck.run("true"), stuck.fork()
                waiting += map(asyncio.create_task, calls)
                for _ in range(3):
                    assert (await other.run("echo on")).stdout == "on\n"
                assert [task for task in waiting if task.done()] == []
            for outcome in await asyncio.gather(*waiting, return_exceptions=True):
                assert isinstance(outcome, jiffyvm.StateError | jiffyvm.Statistics), outcome

    asyncio.run(scenario())


def test_a_guest_that_floods_its_disk_holds_up_neither_its_monitor_nor_another(jiffyvm):
    async def scenario():
        async with jiffyvm.AsyncSandbox("base") as other, jiffyvm.AsyncSandbox("base") as flooded:
            flood = await flooded.spawn(FLOOD)
            requests, _, sectors = map(int, (await anext(flood)).text.split()[:3])
            assert sectors > 2048 > requests / 100
            assert (await other.run("echo on")).stdout == "on\n"
            await flooded.pause()
            assert (await flooded.statistics()).paused
            flood.detach()

    asyncio.run(scenario())


@pytest.mark.parametrize("name", [None, "kept"])
def test_a_start_that_hangs_can_be_cancelled(jiffyvm, base, monkeypatch, name):
    async def scenario():
        monkeypatch.setenv("JIFFY_LIBEXEC", str(base.with_monitor("no-acknowledgement").helpers))
        starting = jiffyvm.AsyncSandbox("base", name=name, start_timeout=1000)
        task = asyncio.ensure_future(starting)
        await asyncio.to_thread(wait_until, lambda: running("jiffy-vmm"))
        await cancel(task)

    asyncio.run(scenario())
    wait_until(lambda: not (working() or running("jiffy-vmm") or running("jiffy-keeper")))
    assert jiffyvm.Sandbox.names() == []


def test_a_cancelled_fork_or_copy_ends_and_its_sandbox_goes_on(jiffyvm, tmp_path):
    async def scenario():
        async with jiffyvm.AsyncSandbox("base") as box:
            (monitor,) = monitors()
            os.kill(monitor, signal.SIGSTOP)  # so that neither could end by itself
            tasks = [*map(asyncio.create_task, (box.fork(), box.files.download("/bin", tmp_path)))]
            await asyncio.sleep(1)
            assert len(working()) == 2
            for task in tasks:
                await cancel(task)
            wait_until(lambda: not working())
            os.kill(monitor, signal.SIGCONT)
            assert (await box.run("echo on")).stdout == "on\n"
            assert monitors() == {monitor}

    asyncio.run(scenario())


def running(name):
    """Those that have ended but wait for their parent do not count."""
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError), open(f"/proc/{pid}/stat") as status:
            found += [pid] * bool(re.match(rf"\d+ \({name}\) [^Z]", status.read()))
    return found

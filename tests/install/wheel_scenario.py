"""Uses the installed wheel in the bare root, on an emulated host. test_wheel.py judges it.

Prints a JSON object with what each step returned, or else its traceback.
"""

import asyncio
import http.server
import json
import os
import platform
import subprocess
import sys
import threading
import traceback
import urllib.request

import jiffyvm

PAGE = b"from the host\n" * 20_000  # many segments


def output(*command):
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def host():
    return {
        "libc": os.confstr("CS_GNU_LIBC_VERSION"),
        "python": platform.python_version_tuple()[:2],
        "is_root": os.getuid() == 0,
        "system_folders": [name for name in ["/bin", "/lib", "/usr"] if os.path.exists(name)],
    }


def doctor():
    said = subprocess.run(["jiffy", "doctor", "--json"], capture_output=True, text=True)
    if "kernel panic" in said.stdout:  # docs/emulation.md has the fault
        return json.loads(output("jiffy", "doctor", "--json"))["checks"]
    assert said.returncode == 0, said.stdout + said.stderr
    return json.loads(said.stdout)["checks"]


def command():
    output("jiffy", "image", "import", "small", "image.tar")
    return output("jiffy", "run", "--image=small", "--", "cat", "/gzip", "/xz", "/zstd")


def volume():
    output("jiffy", "volume", "create", "--size=64M", "work", "files.tar.bz2")
    run = ["jiffy", "run", "--image=small", "--volume=work:/work", "--"]
    output(*run, "sh", "-c", "echo written >>/work/note")
    return output(*run, "cat", "/work/note")


class Page(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(PAGE)


def network():
    """The guest fetches a page from the host by name, and serves it back on a published port."""
    with http.server.HTTPServer(("127.0.0.1", 0), Page) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        port = server.server_port
        with jiffyvm.Sandbox("small", allow=f"localhost:{port}", publish=80) as box:
            box.run(f"wget -O /page http://host.jiffy.internal:{port}", timeout=60).check()
            box.run("httpd -h /").check()
            (published,) = box.statistics().ports
            with urllib.request.urlopen(f"http://127.0.0.1:{published.host}/page") as answer:
                return answer.read() == PAGE


def full_pool():
    """More tasks wait than the pool has threads for, so some run into asyncio's time limit."""

    async def crowd():
        async with jiffyvm.AsyncPool("small", 1, max_vms=1, wait=2) as pool:
            only_vm = await pool.take()
            errors = await asyncio.gather(*(pool.take() for _ in range(60)), return_exceptions=True)
            await only_vm.stop()
            return sorted({type(error).__name__ for error in errors})

    return asyncio.run(crowd())


def readme():
    output("jiffy", "image", "import", "python", "python.ext4")
    return output(sys.executable, "example.py")


def main():
    results = {}
    for step in [host, doctor, command, volume, network, full_pool, readme]:
        try:
            results[step.__name__] = {"value": step()}
        except Exception:
            results[step.__name__] = {"traceback": traceback.format_exc()}
    print(json.dumps(results))


if __name__ == "__main__":
    main()

"""An agent's loop, in which each tool call runs in a VM of its own.

    python tool_loop.py [IMAGE]

`model` is a script that stands where a request to a language model would.
"""

import sys

import jiffyvm


def model(transcript: list[str]) -> str | None:
    """Gives the next code to run. It slips once, and mends that when it sees the traceback."""
    if not transcript:
        return "statistics.mean(n * n for n in rnage(1, 101))"
    if "NameError" in transcript[-1]:
        return "statistics.mean(n * n for n in range(1, 101))"
    return None


def main(image: str = "python") -> None:
    transcript: list[str] = []
    with jiffyvm.Pool(image, modules=["statistics"]) as pool:
        while code := model(transcript):
            ran = pool.run_code(code, timeout=30)
            transcript.append(ran.error.traceback if ran.error else ran.stdout + (ran.value or ""))
            print(f">>> {code}\n{transcript[-1]}")


if __name__ == "__main__":
    main(*sys.argv[1:])

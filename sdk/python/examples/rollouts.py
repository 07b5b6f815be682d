"""Parallel roll-outs from one checkpoint: each starts from the same state, with its own luck.

python rollouts.py [IMAGE]
"""

import asyncio
import sys

import jiffyvm

ENVIRONMENT = """
import random
position = 0.0

def walk(steps):
    global position
    position += sum(random.gauss(0, 1) for _ in range(steps))
    return position
"""


async def roll_out(checkpoint: jiffyvm.AsyncSnapshot) -> str | None:
    async with jiffyvm.AsyncSandbox(checkpoint) as box:
        return (await box.run_code("position, walk(100)", timeout=60)).check().value


async def main(image: str = "python") -> None:
    async with jiffyvm.AsyncSandbox(image) as box:
        (await box.run_code(ENVIRONMENT + "walk(1000)")).check()
        checkpoint = await box.checkpoint()
    async with checkpoint:
        for path in await asyncio.gather(*(roll_out(checkpoint) for _ in range(4))):
            print("from, to:", path)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))

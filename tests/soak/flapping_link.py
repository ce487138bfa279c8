#!/usr/bin/env python3
"""flapping_link.py PORT: prints a port that leads to that one, and breaks each connection within a few MiB."""
import asyncio
import contextlib
import random
import sys


async def carry(reader, writer):
    left = random.randint(1 << 20, 3 << 20)
    with contextlib.suppress(ConnectionError):
        while left > 0 and (data := await reader.read(min(left, 1 << 16))):
            left -= len(data)
            writer.write(data)
            await writer.drain()
    writer.close()


async def connect(near_reader, near_writer):
    far_reader, far_writer = await asyncio.open_connection("127.0.0.1", int(sys.argv[1]))
    await asyncio.gather(carry(near_reader, far_writer), carry(far_reader, near_writer))


async def main():
    server = await asyncio.start_server(connect, "127.0.0.1", 0)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


random.seed(1)
asyncio.run(main())

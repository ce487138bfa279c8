"""A server on loopback that prints its port, and then a line for each connection.

tunnel.py tls PEM PORT    ends TLS in front of that port, and prints the name asked for
tunnel.py proxy PEM|-     an HTTP proxy, with TLS or not, that prints each request. It takes every
                          name for 127.0.0.1, and refuses the user "stranger"
"""
import asyncio
import base64
import re
import ssl
import sys


async def copy(reader, writer):
    try:
        while data := await reader.read(1 << 18):
            writer.write(data)
            await writer.drain()
    except OSError:
        pass
    writer.close()


async def serve(reader, writer):
    if sys.argv[1] == "tls":
        port = sys.argv[3]
    else:
        head = (await reader.readuntil(b"\r\n\r\n")).decode()
        target = head.split()[1]
        user = base64.b64decode("".join(re.findall(r"Authorization: Basic (\S+)", head))).decode()
        print(head.split()[0], target, user, flush=True)
        if user.startswith("stranger"):
            writer.write(b"HTTP/1.1 407 Who are you\r\n\r\n")
            return writer.close()
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        port = target.rpartition(":")[2]
    far_reader, far_writer = await asyncio.open_connection("127.0.0.1", int(port))
    await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))


async def main():
    context = None
    if sys.argv[2] != "-":
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(sys.argv[2])
        context.sni_callback = lambda _, name, __: print(name, flush=True)
    server = await asyncio.start_server(serve, "127.0.0.1", 0, ssl=context)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


asyncio.run(main())

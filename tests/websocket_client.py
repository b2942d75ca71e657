"""Talks to example-web's /echo, sends it SIGTERM, and expects a goodbye.

Usage: websocket_client.py URL CA_FILE PROCESS_ID
"""
import asyncio
import os
import signal
import ssl
import sys

from websockets.legacy.client import connect


async def main(url, ca_file, server):
    trust = ssl.create_default_context()
    trust.load_verify_locations(ca_file)
    trust.verify_flags &= ~ssl.VERIFY_X509_STRICT
    async with connect(url, ssl=trust) as socket:
        for message in ["", "gr\u00fc\u00dfe", os.urandom(500_000)]:
            await socket.send(message)
            assert await socket.recv() == message
        await (await socket.ping())
    assert socket.close_code == 1000, socket.close_code
    async with connect(url, ssl=trust) as socket:
        os.kill(int(server), signal.SIGTERM)
        await socket.wait_closed()
    assert socket.close_code == 1001, socket.close_code


asyncio.run(asyncio.wait_for(main(*sys.argv[1:]), 60))

"""A shop whose receipts are sent by one shared worker. Which request queued the one that fails?

python -m tracer run examples/service.py

It needs fastapi, httpx and uvicorn. It serves on loopback, makes two requests of itself, and stops.
"""

import asyncio
import logging
import socket

import httpx
import uvicorn
from fastapi import FastAPI

app = FastAPI()
receipts = asyncio.Queue()
workers = []


async def send_receipts():
    while True:
        receipt = await receipts.get()
        try:
            print("sent a receipt to", receipt["email"])
        except KeyError:
            logging.exception("could not send a receipt")
        receipts.task_done()


def send_later(receipt):
    if not workers:
        workers.append(asyncio.create_task(send_receipts()))
    receipts.put_nowait(receipt)


@app.post("/orders")
async def order():
    send_later({"email": "ada@example.com", "total": 12})


@app.post("/refunds")
async def refund():
    send_later({"mail": "ada@example.com", "total": -12})


async def main():
    listener = socket.create_server(("127.0.0.1", 0))
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
    serving = asyncio.create_task(server.serve([listener]))
    address = f"http://127.0.0.1:{listener.getsockname()[1]}"
    async with httpx.AsyncClient(base_url=address, trust_env=False) as client:
        await client.post("/orders")
        await client.post("/refunds")
    await receipts.join()
    server.should_exit = True
    await serving


if __name__ == "__main__":
    asyncio.run(main())

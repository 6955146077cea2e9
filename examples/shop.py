"""A web process and a Celery worker. docs/job-queues.md has the commands."""

import os

from celery import Celery
from fastapi import FastAPI

jobs = Celery("shop", broker=os.environ["BROKER_URL"])
web = FastAPI()


@jobs.task
def send_receipt(receipt):
    print("sent a receipt to", receipt["email"])


@web.post("/orders")
async def order(email: str):
    send_receipt.delay({"email": email})


@web.post("/refunds")
async def refund(email: str):
    send_receipt.delay({"mail": email})

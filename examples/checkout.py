"""Three places start the same task, and one of them passes a bad record. Which?"""

import asyncio


async def notify(customer):
    await asyncio.sleep(0)
    return customer["email"]


def confirm(order):
    return asyncio.create_task(notify(order["customer"]))


def ship(order):
    return asyncio.create_task(notify(order["address"]))


def invoice(order):
    return asyncio.create_task(notify(order["customer"]))


async def checkout(order):
    tasks = [confirm(order), ship(order), invoice(order)]
    await asyncio.gather(*tasks)


order = {"customer": {"email": "ada@example.com"}, "address": {"city": "London"}}
asyncio.run(checkout(order))

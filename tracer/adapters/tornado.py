"""Tornado runs on asyncio, and makes tasks and callbacks for whoever calls it. It needs no probe."""

from .. import Adapter

ADAPTER = Adapter("tornado", [], packages="tornado", own_work=())

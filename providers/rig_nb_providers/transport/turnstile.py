"""How a job's requests take turns on the event loop.

A few dozen take each step together, by waiting for the loop's next pass between steps. That step's code then stays
in the processor's cache. A crowd passes a turnstile instead.
"""

from __future__ import annotations

import asyncio
from collections import deque

_AT_A_TIME = 2
GROUP = 8  # with more requests than this in flight, they take each step together
CROWD = 64  # with more requests than this in flight, replies take turns


class Turnstile:
    """Lets a few tasks through in each pass of the event loop.

    If hundreds of replies were read in one pass, the requests that follow them would all wait for its end, leave
    together, and come back as the next burst.
    """

    def __init__(self) -> None:
        self._passed = 0
        self._line: deque[asyncio.Future[None]] = deque()

    async def wait(self) -> None:
        loop = asyncio.get_running_loop()
        if not self._passed:
            loop.call_soon(self._next_pass)
        self._passed += 1
        if self._passed > _AT_A_TIME:
            self._line.append(turn := loop.create_future())
            await turn

    def _next_pass(self) -> None:
        self._passed = 0
        while self._line and self._passed < _AT_A_TIME:
            if not (turn := self._line.popleft()).done():
                turn.set_result(None)
                self._passed += 1
        if self._passed:
            asyncio.get_running_loop().call_soon(self._next_pass)

"""A connection to the API that can hang, as one to a stopped process does."""

import asyncio
from contextlib import asynccontextmanager, closing, suppress

from yarl import URL


class Line:
    def __init__(self, api_url):
        self._api, self._flowing = URL(api_url), asyncio.Event()
        self._flowing.set()
        self.hang, self.flow = self._flowing.clear, self._flowing.set

    @asynccontextmanager
    async def serve(self):
        with closing(await asyncio.start_server(self._connect, "127.0.0.1", 0)) as server:
            self.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            yield self
            self.flow()

    async def _connect(self, reader, writer):
        answers, requests = await asyncio.open_connection(self._api.host, self._api.port)
        await asyncio.gather(self._copy(reader, requests), self._copy(answers, writer))

    async def _copy(self, reader, writer):
        with closing(writer), suppress(ConnectionError):
            while data := await reader.read(2**16):
                await self._flowing.wait()
                writer.write(data)

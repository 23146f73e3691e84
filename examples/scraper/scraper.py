"""Copies a paged catalogue each night. If it freezes, it is cancelled and resumes at that page.

CATALOGUE_URL=http://localhost:8000 tickwork run scraper.py
"""

import asyncio
import logging
import os
from collections.abc import AsyncIterator

import httpx

from tickwork import Retry, Run, Scheduler, cron

scheduler = Scheduler("scraper.db")


class Catalogue(dict[str, float]):
    """Prices by product. It stands for your database."""


scheduler.provide(Catalogue, Catalogue, scope="scheduler")


@scheduler.provide
async def client() -> AsyncIterator[httpx.AsyncClient]:
    """A new one for each attempt, so that a retry does not inherit a dead connection."""
    async with httpx.AsyncClient(base_url=os.environ["CATALOGUE_URL"]) as made:
        yield made


# httpx's timeouts are for each read, so a server that drips bytes never trips them. The switch
# asks for a whole page each minute, and lets a long crawl take as long as it needs.
@scheduler.job(cron("0 3 * * *"), stall_timeout="60s", retry=Retry(attempts=4, first="30s"))
async def scrape(run: Run, http: httpx.AsyncClient, catalogue: Catalogue) -> None:
    page = run.last_checkpoint or 1
    while True:
        response = await http.get("/products", params={"page": page})
        if response.status_code == httpx.codes.TOO_MANY_REQUESTS:
            with run.suspended():  # waiting as we were told to is no stall
                await asyncio.sleep(float(response.headers["Retry-After"]))
            continue
        if not (prices := response.raise_for_status().json()):
            break
        catalogue.update(prices)
        page += 1
        run.checkpoint(page)
    logging.getLogger("scraper").info("copied %d pages", page - 1)

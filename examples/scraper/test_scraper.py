"""Hours of crawling in virtual time, against a site that misbehaves on request."""

import asyncio

import httpx
import pytest
import pytest_asyncio
from scraper import Catalogue, scheduler

pytestmark = [pytest.mark.asyncio, pytest.mark.virtual_time(start="2027-01-01T02:59:00Z")]


class Site:
    """500 pages, of five seconds each."""

    def __init__(self):
        self.requested = []
        self.faults = {}

    async def answer(self, request):
        page = int(request.url.params["page"])
        self.requested.append(page)
        await asyncio.sleep(5)
        match self.faults[page].pop() if self.faults.get(page) else None:
            case "freeze":
                await asyncio.Event().wait()
            case "slow down":
                return httpx.Response(429, headers={"Retry-After": "600"})
        return httpx.Response(200, json={f"product {page}": 9.5} if page <= 500 else {})


@pytest.fixture
def site():
    return Site()


@pytest.fixture
def catalogue():
    return Catalogue()


@pytest_asyncio.fixture
async def job(clock, site, catalogue):
    copy = scheduler.copy()  # in memory, so that scraper.db is not touched
    http = httpx.AsyncClient(base_url="http://site", transport=httpx.MockTransport(site.answer))
    with copy.override(httpx.AsyncClient, http), copy.override(Catalogue, catalogue):
        async with http, copy:
            yield copy["scrape"]


async def test_a_frozen_crawl_resumes_at_its_page(job, site, catalogue, clock):
    site.faults[412] = ["freeze"]
    await clock.advance("1h")

    second, first = await job.history()
    assert (first.outcome, second.outcome) == ("stalled", "ok")
    assert "await http.get(" in first.error
    assert site.requested == [*range(1, 413), *range(412, 502)]
    assert len(catalogue) == 500


async def test_a_wait_that_the_site_asks_for_is_no_stall(job, site, clock):
    site.faults[7] = ["slow down"]
    await clock.advance("1h")
    assert [run.outcome for run in await job.history()] == ["ok"]


async def test_after_a_bad_night_the_next_starts_afresh(job, site, catalogue, clock):
    site.faults[3] = ["freeze"] * 4
    await clock.advance("1h")
    assert (await job.status()).state == "failed"
    assert site.requested == [1, 2, 3, 3, 3, 3]

    await clock.advance("1d")
    assert (await job.status()).state == "scheduled"
    assert site.requested[6] == 1 and len(catalogue) == 500

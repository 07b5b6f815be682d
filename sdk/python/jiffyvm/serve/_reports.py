"""What the operator sees: a line of JSON for each request and warning, and Prometheus's page."""

import json
import logging
import sys
import time

import prometheus_client as prometheus
from starlette.requests import Request
from starlette.responses import Response

from ._fleet import Fleet
from ._usage import timestamp


def write_line(fields: dict[str, object]) -> None:
    try:
        sys.stdout.write(json.dumps({"time": timestamp(time.time()), **fields}) + "\n")
        sys.stdout.flush()
    except OSError:  # a full disk under the log is no reason to refuse requests
        pass


class JsonHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # The server does so on purpose, since only a cut connection tells a client of a failure.
        if "without completing response" not in record.getMessage():
            write_line({"level": record.levelname.lower(), "message": self.format(record)})


class Reports:
    """No figure names a tenant, since any key may read them."""

    def __init__(self, fleet: Fleet) -> None:
        self._registry = registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        self._requests = prometheus.Counter(
            "jiffy_requests", "Requests that have ended.", ["service", "status"], registry=registry
        )
        self._seconds = prometheus.Histogram(
            "jiffy_request_seconds", "How long they took.", ["service"], registry=registry
        )
        boxes = prometheus.Gauge("jiffy_sandboxes", "Sandboxes.", ["state"], registry=registry)
        records = fleet.boxes.values()
        boxes.labels("running").set_function(
            lambda: sum(not box.record.is_paused for box in records)
        )
        boxes.labels("paused").set_function(lambda: sum(box.record.is_paused for box in records))
        boxes.labels("warm").set_function(lambda: len(fleet.stock))
        memory = prometheus.Gauge(
            "jiffy_memory_bytes", "Of the running ones, as their guests see it.", registry=registry
        )
        memory.set_function(
            lambda: sum(box.record.memory for box in records if not box.record.is_paused)
        )

    def count(self, service: str, status: int, seconds: float) -> None:
        self._requests.labels(service, status).inc()
        self._seconds.labels(service).observe(seconds)

    async def page(self, _request: Request) -> Response:
        return Response(
            prometheus.generate_latest(self._registry), media_type=prometheus.CONTENT_TYPE_LATEST
        )

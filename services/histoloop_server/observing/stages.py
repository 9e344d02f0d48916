"""Times calls and their stages, for Prometheus and OpenTelemetry. Neither is loaded unless it has been asked for."""

import logging
import os
import re
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING

from histoloop_server.observing.logs import request_id

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer
    from prometheus_client import Counter, Gauge, Histogram

_ID_HEADER = "x-request-id"
_BUCKETS_S = (0.002, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000)

_log = logging.getLogger(__name__)


class _Instruments:
    tracer: "Tracer | None" = None
    calls: "Histogram | None" = None
    stages: "Histogram | None" = None
    events: "Counter | None" = None
    levels: "Gauge | None" = None


_on = _Instruments()


def start_metrics() -> None:
    from prometheus_client import Counter, Gauge, Histogram

    _on.calls = Histogram("histoloop_call_seconds", "Calls that were served", ["method", "outcome"], buckets=_BUCKETS_S)
    _on.stages = Histogram("histoloop_stage_seconds", "Stages of the work", ["stage"], buckets=_BUCKETS_S)
    _on.events = Counter("histoloop_events", "Patches embedded, labels recorded, calls repeated", ["event"])
    _on.levels = Gauge("histoloop_level", "Replicas that are ready, and shards that wait for one", ["what"])


def start_traces(service: str) -> None:
    if os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT") or os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"):
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        # Not the global provider, which libraries would send their own spans to.
        provider = TracerProvider(resource=Resource.create({"service.name": f"histoloop-{service}"}))
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(), schedule_delay_millis=1000))
        _on.tracer = provider.get_tracer("histoloop")


@contextmanager
def call(method: str, headers: Mapping[str, str]) -> Iterator[dict[str, str]]:
    """One that is served. Its `method` and `outcome` may be set in what this gives."""
    given = headers.get(_ID_HEADER, "")
    before = request_id.set(given if re.fullmatch("[0-9a-f]{16}", given) else uuid.uuid4().hex[:16])
    start, facts = time.perf_counter(), {"method": method, "outcome": "ok"}
    try:
        with _span(method, headers):
            yield facts
    except Exception as error:
        facts["outcome"] = type(error).__name__
        raise
    finally:
        seconds = time.perf_counter() - start
        if _on.calls:
            _on.calls.labels(**facts).observe(seconds)
        _log.info("call", extra={"fields": facts | {"seconds": round(seconds, 4)}})
        request_id.reset(before)


@contextmanager
def stage(name: str) -> Iterator[None]:
    with timed(name), _span(name, None):
        yield


@contextmanager
def timed(name: str) -> Iterator[None]:
    """A stage that is too small and too frequent to trace."""
    start = time.perf_counter()
    try:
        yield
    finally:
        if _on.stages:
            _on.stages.labels(name).observe(time.perf_counter() - start)


def count(event: str, times: int = 1) -> None:
    if _on.events:
        _on.events.labels(event).inc(times)


def level(what: str, value: int) -> None:
    if _on.levels:
        _on.levels.labels(what).set(value)


def outgoing() -> list[tuple[str, str]]:
    """The headers that tie a call to the one that is being served."""
    headers = {_ID_HEADER: request_id.get()}
    if _on.tracer:
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        TraceContextTextMapPropagator().inject(headers)
    return list(headers.items())


def _span(name: str, headers: Mapping[str, str] | None) -> AbstractContextManager[object]:
    if _on.tracer is None:
        return nullcontext()
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    parent = TraceContextTextMapPropagator().extract(headers) if headers else None
    return _on.tracer.start_as_current_span(
        name, parent, attributes={"request_id": request_id.get()}, record_exception=False, set_status_on_exception=False
    )

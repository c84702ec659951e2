"""R17: an exporter and a log listener have threads of their own. [varies]"""

import logging.handlers
import os
import queue

import httpx
import kit
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter

URL = os.environ["MOCK_URL"]


class Exporter(SpanExporter):
    def export(self, spans):
        httpx.post(f"{URL}/echo")
        kit.touch()


provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(Exporter(), schedule_delay_millis=5))
records = queue.Queue()
listener = logging.handlers.QueueListener(records, logging.StreamHandler())
listener.start()
logging.basicConfig(handlers=[logging.handlers.QueueHandler(records)])
for number in range(3):
    with provider.get_tracer("agent").start_as_current_span("step") as span:
        logging.warning("step %s", number)
        print(span.get_span_context().trace_id, kit.lookup(number))
    provider.force_flush()
listener.stop()

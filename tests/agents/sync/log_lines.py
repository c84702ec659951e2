"""Timestamps in log lines replay too. [erratic]"""

import logging
import sys

import kit
import structlog

import redrive

logging.basicConfig(stream=sys.stdout, level=logging.INFO, format="%(created)f %(message)s")
structlog.configure(
    processors=[
        redrive.add_run_context,
        structlog.processors.TimeStamper(),
        structlog.processors.JSONRenderer(),
    ]
)
logging.info("asking")
structlog.get_logger().info("answered", answer=kit.lookup("x"))

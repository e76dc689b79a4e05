"""Measurements. `python -m benchmarks --help` lists them; docs/performance.md gives the method and the figures."""

import logging

import structlog

structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.WARNING))

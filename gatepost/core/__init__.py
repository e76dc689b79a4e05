"""The engine: it takes an input and the time, and says what to do next. No I/O, no Temporal."""

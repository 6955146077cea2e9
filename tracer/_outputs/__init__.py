"""Where a report goes: printed tracebacks, `__notes__`, logs, warnings, the report file and crashes."""

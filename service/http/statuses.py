"""The HTTP status of each error code."""

STATUS_BY_CODE = {
    "unreadable": 400,
    "unauthorized": 401,
    "not_found": 404,
    "method_not_allowed": 405,
    "too_slow": 408,
    "conflict": 409,
    "cancelled": 409,
    "too_large": 413,
    "invalid_input": 422,
    "out_of_time": 422,
    "out_of_memory": 422,
    "queue_full": 429,
    "internal": 500,
    "missing_extra": 501,
    "not_ready": 503,
    "damaged": 503,
    "interrupted": 503,
    "store_unavailable": 503,
    "disk_full": 507,
    "read_only": 507,
}
CLIENT_CLOSED = 499  # nginx's status for a client that disconnects. It appears only in metrics.

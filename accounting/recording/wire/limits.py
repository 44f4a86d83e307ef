"""The limits of `POST /v1/events`, which the server enforces and a client must keep within."""

# Of one request. Past these, the reply is 413.
MAX_BODY_BYTES = 5_000_000  # As it is sent, and again after gunzip. The longest line fits.
MAX_EVENTS = 10_000

# In one server process. Past these, the reply is 429.
RATE_SECONDS = 10
MAX_REQUESTS_OF_TOKEN = 5_000  # In `RATE_SECONDS`.
MAX_REQUESTS = 10_000  # Likewise, of all tokens together.
MAX_OPEN_REQUESTS_OF_TOKEN = 500  # That have begun, and are not answered yet.
MAX_OPEN_REQUESTS = 1_000
MAX_HELD_BYTES_OF_TOKEN = 50_000_000  # Of the bodies of those requests, as they are sent.
MAX_HELD_BYTES = 100_000_000

# For the body to arrive. Past these, the reply is 408.
BODY_SECONDS = 60
SILENCE_SECONDS = 15  # Between two parts of it.

# Past these, the reply is 503.
TURN_SECONDS = 10  # To wait for earlier requests: before the token's lookup, and before storing.
TRANSACTION_SECONDS = 10  # For each transaction. A request goes on for as long as they succeed.

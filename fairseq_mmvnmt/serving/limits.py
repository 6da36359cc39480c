"""How much a visitor may ask of the page."""

MAX_CHARACTERS = 500
MAX_MEGABYTES = 20  # of a photograph
MAX_PHOTO_BYTES = MAX_MEGABYTES * 10**6
MAX_WAITING = 8  # requests, while one is being answered

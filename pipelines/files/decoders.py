"""A bound on the memory that reading input files takes, however many threads are asked to."""

import threading

# Held while a file is decoded for a recipe. A server makes recipes on each of its web threads.
DECODER_SEMAPHORE = threading.BoundedSemaphore(2)

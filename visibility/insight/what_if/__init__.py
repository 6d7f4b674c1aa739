"""What a change to queues would do, worked out on two copies of the cache: without it, and with."""

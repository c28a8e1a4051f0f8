"""How much shared memory each pass takes, and which layouts cannot fit it whatever the threads do."""

"""The people who label: their invitations, their blind reads, how far they agree, and what they look at."""

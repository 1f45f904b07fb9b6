"""Running a role: the transactional loop, poison pills and supervision."""

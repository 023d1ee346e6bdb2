"""The steps by which `extraction` takes a program out of a reply."""

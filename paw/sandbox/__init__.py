"""Running commands confined by the operating system, with no way out but a proxy."""

"""What the methods' searches are built from. A fault here loosens a bound and cannot break it."""

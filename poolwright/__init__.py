"""The launcher. In the wheel, this folder also holds functions/, shared/ and tools/."""

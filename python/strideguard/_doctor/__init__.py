"""python -m strideguard --doctor: what is installed, what works here, and what is missing."""

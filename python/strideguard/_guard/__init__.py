"""What every guard has, whatever its kernel: declarations, calls and policy blocks."""

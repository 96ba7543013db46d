"""What a resharing schedule costs, and what exposure it leaves."""

"""What plain runs cannot see: rare errors, the gradient of success, and the worst instance."""

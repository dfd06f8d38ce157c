"""The deployment's named endpoints, and what is said to them: gates' questions, and notices."""

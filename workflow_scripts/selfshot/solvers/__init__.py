"""Ways from a task to programs. A solver asks for generations and checks, and runs neither itself."""

"""What the models are told, as Jinja templates."""

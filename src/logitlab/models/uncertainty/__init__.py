"""What is known of a fit's parameters and of its groups' effects."""

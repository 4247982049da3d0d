"""Sites share what their analysts taught the model, and none of their logs."""

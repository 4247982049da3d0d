"""What is counted: actions, behaviours and kinds of domain."""

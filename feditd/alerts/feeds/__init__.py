"""The SOC's feeds: what each kind of receiver is sent, and how."""

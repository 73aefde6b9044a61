"""What a user describes: spaces, a criterion and a `Problem`."""

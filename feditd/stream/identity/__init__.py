"""From accounts as logs spell them to people, their keys and their pseudonyms."""

"""What an app knows from outside its events: facts with their sources, goals and gates."""

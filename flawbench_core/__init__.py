"""What a method's author imports."""

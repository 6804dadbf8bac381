"""What users pass, turned into what the core reads."""

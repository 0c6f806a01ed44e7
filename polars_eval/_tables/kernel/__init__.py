"""The sweep in NumPy, whose sort of plain integers is several times as fast as any argsort."""

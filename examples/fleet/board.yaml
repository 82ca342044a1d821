notice: The shop opens at nine.

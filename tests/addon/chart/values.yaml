colour: amber

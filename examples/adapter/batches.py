class Step:
    def __init__(self, name, function):
        self.name, self.function = name, function


class Pipeline:
    def __init__(self):
        self.steps, self.done = [], 0

    def then(self, name, function):
        self.steps.append(Step(name, function))

    def run(self, value):
        for position, step in enumerate(self.steps):
            value = step.function(value)
            self.done = position + 1
        return value

import tracer


def blame(frame, error):
    variables = frame.f_locals
    step = variables["step"]
    details = {"position": variables["position"]}
    tracer.attach(error, tracer.origin_of(step), label=f"the step {step.name}", details=details)


ADAPTER = tracer.Adapter(
    "batches",
    [
        tracer.Probe("batches:Step", builds=True),
        tracer.Probe("batches:Pipeline.run", on_raise=blame, reads="step, position"),
    ],
    packages="batches",
    relies_on="batches:Step.name",
)

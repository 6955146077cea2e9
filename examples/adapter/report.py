from batches import Pipeline

pipeline = Pipeline()
pipeline.then("strip", str.strip)
pipeline.then("parse", int)
pipeline.run(" ten ")

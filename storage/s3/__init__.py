"""A store in an S3 bucket. Importing its modules needs the `s3` extra."""

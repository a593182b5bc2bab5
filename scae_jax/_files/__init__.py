"""Files on a disk or in a bucket, each written whole or not at all."""

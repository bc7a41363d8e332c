"""What a payment is: its fields, and the records, batches and tokens that hold them."""

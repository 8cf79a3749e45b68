"""TFRecord shards of snippets, and the training examples drawn from them."""

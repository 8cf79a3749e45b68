"""The network, in Keras: encoder, causal block, STPP, heads and losses."""

"""`jcil serve`: a model behind HTTP. It only predicts, and only from the bytes that a client sends."""
